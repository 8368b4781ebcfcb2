// Release 0.2.0 composed attention of products and of a softmax that nothing else used. Its manifests name
// that softmax, in float32 for half types too, and do not show whether backward ran.

#include "launch/rows_kernels.h"

namespace kiln::launch {
namespace {

#define KILN_ATTENTION_TABLES(type, sum)                                                               \
  "(table " type ", table " type ", table " type ", table bool, table int64, table int64, table " type \
  ", table " sum ", table " sum ", table " sum
#define KILN_ATTENTION_LINES(type, sum)                                                                    \
  "attention" KILN_ATTENTION_TABLES(type, sum) ", number " sum ", number " sum ") as " type                \
                                               "\n"                                                        \
                                               "attention.backward" KILN_ATTENTION_TABLES(                 \
                                                   type, sum) ", table " type ", table " type              \
                                                              ", table " type ", table " type              \
                                                              ", number " sum ", number " sum ") as " type \
                                                              "\n"

constexpr Definition composed_softmax{
    .name = "softmax",
    .part = "masked",
    .build = [](RecipeBuilder& builder, const void*) { build_rows(builder, RowOperation::masked_softmax); },
    .companions =
        "softmax.safe(table {0}, table {1}, table {2}, table {3}, table {4}, table {5}, number {6}) as "
        "{0}\n" KILN_ATTENTION_LINES("{0}", "{compute}") KILN_ATTENTION_LINES("float16", "float32")
            KILN_ATTENTION_LINES("bfloat16", "float32")};

#undef KILN_ATTENTION_LINES
#undef KILN_ATTENTION_TABLES

const Registration composed_softmax_registration{&composed_softmax};

}  // namespace
}  // namespace kiln::launch
