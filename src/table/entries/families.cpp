#include "table/entries/families.h"

namespace kiln::table {

std::span<const Family> families() {
  static const Family all[] = {
      {"creation and sampling", creation_entries()},
      {"conversions", tensor_entries()},
      {"views", views_entries()},
      {"copies", copies_entries()},
      {"elementwise", elementwise_entries()},
      {"activations", activations_entries()},
      {"reductions and scans", reductions_entries()},
      {"indexing", indexing_entries()},
      {"products", products_entries()},
      {"convolution", convolution_entries()},
      {"pooling", pooling_entries()},
      {"normalisation", normalization_entries()},
      {"attention", attention_entries()},
      {"resampling", resampling_entries()},
      {"recurrent layers", recurrent_entries()},
      {"losses", losses_entries()},
      {"assertions", assertions_entries()},
  };
  return all;
}

}  // namespace kiln::table
