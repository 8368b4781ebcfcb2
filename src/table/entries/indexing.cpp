// Reading and writing by position, sorting, searching and padding.

#include "kiln/indexing.h"
#include "core/errors.h"
#include "kiln/creation.h"
#include "ops/indexing/embedding.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor index_add(const Args& a) {
  const auto form = a.in_place() ? &Tensor::index_add_ : &Tensor::index_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("source"), {a.scalar("alpha")});
}

Tensor scatter(const Args& a, std::string_view values) {
  const auto form = a.in_place() ? &Tensor::scatter_ : &Tensor::scatter;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.operand(values));
}

Tensor scatter_add(const Args& a) {
  const auto form = a.in_place() ? &Tensor::scatter_add_ : &Tensor::scatter_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("src"));
}

Tensor reduce_by_index(const Args& a, std::string_view reduce, const Tensor& src) {
  const bool includes_self = !a.has("include_self") || a.flag("include_self");
  return (a.in_place() ? scatter_reduce_ : scatter_reduce)(a.input(), a.integer("dim"), a.tensor("index"),
                                                           src, reduce, {includes_self});
}

/// `scatter`'s older way to reduce.
Tensor scatter_combining(const Args& a, const Tensor& src) {
  if (a.text("reduce") != "add" && a.text("reduce") != "multiply") a.refuse("reduce", "'add' or 'multiply'");
  return reduce_by_index(a, a.text("reduce") == "add" ? "sum" : "prod", src);
}

Tensor put_by_tensors(const Args& a) {
  return (a.in_place() ? index_put_ : index_put)(a.input(), a.tensors("indices", true), a.tensor("values"),
                                                 a.flag("accumulate"));
}

/// The size is found from the counts in any case, so one that is given is only checked.
Tensor with_output_size(const Args& a, Tensor result) {
  if (!a.has("output_size")) return result;
  const std::int64_t size = result.size(a.has("dim") ? a.integer("dim") : 0);
  if (size != a.integer("output_size"))
    a.refuse("output_size", fmt::format("{}, the sum of the counts", size));
  return result;
}

/// One of ATen's operators that each pad a fixed number of dimensions.
Tensor pad_last(const Args& a, int count, std::string_view mode) {
  if (a.dims("padding").size() != 2 * count) a.refuse("padding", fmt::format("{} integers", 2 * count));
  return pad(a.input(), a.dims("padding"), mode);
}

Tensor search_sorted(const Args& a) {
  const std::string_view side = a.optional_text("side").value_or(a.flag("right") ? "right" : "left");
  if (side != "right" && (side != "left" || a.flag("right")))
    a.refuse("side", a.flag("right") ? "'right' if right is True" : "'left' or 'right'");
  return searchsorted(
      a.tensor("sorted_sequence"), a.operand("input"),
      {.out_int32 = a.flag("out_int32"), .right = side == "right", .sorter = a.optional_tensor("sorter")});
}

Tensor is_among(const Args& a, std::string_view elements, std::string_view tests) {
  return isin(a.operand(elements), a.operand(tests), {.invert = a.flag("invert")});
}

UniqueOptions unique_options(const Args& a) {
  return {.return_inverse = a.flag("return_inverse"),
          .return_counts = a.has("return_counts") && a.flag("return_counts"),
          .dim = a.has("dim") ? a.optional_integer("dim") : std::nullopt};
}

/// Python returns only what was asked for.
Value asked_for(const UniqueResult& result) {
  std::vector<Tensor> tensors{result.values, result.inverse, result.counts};
  std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.defined(); });
  return tensors.size() == 1 ? Value(result.values) : Value(tensors);
}

/// ATen returns an empty tensor for the rest.
std::vector<Tensor> first_results(const UniqueResult& result, int count) {
  std::vector<Tensor> tensors{result.values, result.inverse, result.counts};
  tensors.resize(count);
  for (Tensor& tensor : tensors) {
    if (!tensor.defined()) tensor = empty(0, {.dtype = int64, .device = result.values.device()});
  }
  return tensors;
}

/// ATen writes -1 where there is no padding.
std::optional<std::int64_t> aten_padding(const Args& a) {
  return a.integer("padding_idx") < 0 ? std::nullopt : a.optional_integer("padding_idx");
}

EmbeddingBagOptions bag_options(const Args& a, std::string_view mode,
                                std::optional<std::int64_t> padding_idx) {
  return {.offsets = a.optional_tensor("offsets"),
          .max_norm = a.has("max_norm") ? a.optional_real("max_norm") : std::nullopt,
          .norm_type = a.has("norm_type") ? a.real("norm_type") : 2,
          .scale_grad_by_freq = a.flag("scale_grad_by_freq"),
          .mode = mode,
          .per_sample_weights = a.optional_tensor("per_sample_weights"),
          .include_last_offset = a.flag("include_last_offset"),
          .padding_idx = padding_idx};
}

/// Python still takes the first two arguments in their old order, with the weight first.
Tensor python_bags(const Args& a) {
  const bool is_swapped = a.input().is_floating_point() && a.tensor("weight").dtype() == int64;
  return embedding_bag(a.tensor(is_swapped ? "weight" : "input"), a.tensor(is_swapped ? "input" : "weight"),
                       bag_options(a, a.text("mode"), a.optional_integer("padding_idx")));
}

std::vector<Tensor> aten_bags(const Args& a, std::optional<std::int64_t> padding_idx) {
  constexpr std::string_view modes[] = {"sum", "mean", "max"};
  if (a.integer("mode") < 0 || a.integer("mode") >= std::ssize(modes)) a.refuse("mode", "0, 1 or 2");
  const ops::Bags bags = ops::embed_bags(a.tensor("indices"), a.tensor("weight"),
                                         bag_options(a, modes[a.integer("mode")], padding_idx));
  return {bags.result, bags.owners, bags.sizes, bags.winners.defined() ? bags.winners : bags.sizes};
}

#define BAG_PARAMETERS                                                                                  \
  "weight, indices, offsets, scale_grad_by_freq=False, mode=0, sparse=False, per_sample_weights=None, " \
  "include_last_offset=False"
#define BAG_SAMPLE "weight=float[4,3], indices=index4[n], offsets=index1[2]"

constexpr Entry indexing_list[] = {
    {"index_select(input, dim, index)", function | method,
     [](const Args& a) { return a.input().index_select(a.integer("dim"), a.tensor("index")); },
     "dim=1, index=index4[3]"},
    {"index_add(input, dim, index, source, *, alpha=1)", function | method | in_place,
     [](const Args& a) { return index_add(a); }, "dim=1, index=index4[3], source=float[n,3]"},
    {"index_put(input, indices, values, accumulate=False)", function | method | in_place,
     [](const Args& a) { return put_by_tensors(a); },
     "input=float[4,n], indices=(index4[3],), values=float[3,n], accumulate=True"},
    {"gather(input, dim, index, *, sparse_grad=False)", function | method,
     [](const Args& a) { return a.input().gather(a.integer("dim"), a.tensor("index")); },
     "dim=1, index=index4[n,2]"},
    {"scatter(input, dim, index, src)", function | method | in_place,
     [](const Args& a) { return scatter(a, "src"); }, "dim=1, index=index4[n,1], src=float[n,1]"},
    {"scatter(input, dim, index, value)", function | method | in_place,
     [](const Args& a) { return scatter(a, "value"); }, "dim=1, index=index4[n,2], value=2.5"},
    {"scatter_add(input, dim, index, src)", function | method | in_place,
     [](const Args& a) { return scatter_add(a); }, "dim=1, index=index4[n,2], src=float[n,2]"},
    {"masked_select(input, mask)", function | method,
     [](const Args& a) { return a.input().masked_select(a.tensor("mask")); }, "mask=bool[n,4]"},
    {"nonzero(input, *, as_tuple=False)", function | method,
     [](const Args& a) { return a.flag("as_tuple") ? Value(where(a.input())) : Value(a.input().nonzero()); },
     "input=bool[n,4]"},
    {"repeat_interleave(input, repeats, dim=None, *, output_size=None)", function | method,
     [](const Args& a) {
       return with_output_size(a,
                               a.input().repeat_interleave(a.operand("repeats"), a.optional_integer("dim")));
     },
     "repeats=2, dim=1"},
    {"repeat_interleave(repeats, *, output_size=None)", function,
     [](const Args& a) { return with_output_size(a, repeat_interleave(a.tensor("repeats"))); },
     "repeats=int[n]"},
    {"tril(input, diagonal=0)", function | method | in_place,
     [](const Args& a) {
       return (a.input().*(a.in_place() ? &Tensor::tril_ : &Tensor::tril))(a.integer("diagonal"));
     }},
    {"triu(input, diagonal=0)", function | method | in_place,
     [](const Args& a) {
       return (a.input().*(a.in_place() ? &Tensor::triu_ : &Tensor::triu))(a.integer("diagonal"));
     }},
    {"sort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Args& a) { return a.input().sort(a.integer("dim"), a.flag("descending")); }},
    {"argsort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Args& a) { return a.input().argsort(a.integer("dim"), a.flag("descending")); }},
    {"topk(input, k, dim=-1, largest=True, sorted=True)", function | method,
     [](const Args& a) {
       return a.input().topk(a.integer("k"), a.integer("dim"), a.flag("largest"), a.flag("sorted"));
     },
     "k=2"},
    {"pad(input, pad, mode='constant', value=None)", functional,
     [](const Args& a) { return pad(a.input(), a.dims("pad"), a.text("mode"), a.optional_scalar("value")); },
     "pad=(1,2)"},
    {"embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
     "sparse=False)",
     functional,
     [](const Args& a) {
       return embedding(a.input(), a.tensor("weight"), a.optional_integer("padding_idx"),
                        {.max_norm = a.optional_real("max_norm"),
                         .norm_type = a.real("norm_type"),
                         .scale_grad_by_freq = a.flag("scale_grad_by_freq")});
     },
     "input=index4[n], weight=float[4,3]"},
    {"embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
     "mode='mean', sparse=False, per_sample_weights=None, include_last_offset=False, padding_idx=None)",
     functional, [](const Args& a) { return python_bags(a); }, "input=index4[n,2], weight=float[4,3]"},
    {"one_hot(tensor, num_classes=-1)", functional,
     [](const Args& a) { return one_hot(a.tensor("tensor"), a.integer("num_classes")); },
     "tensor=index4[n], num_classes=4"},
    {"index_copy(input, dim, index, source)", function | method | in_place,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::index_copy_ : &Tensor::index_copy;
       return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("source"));
     },
     "dim=1, index=index4[1], source=float[n,1]"},
    {"index_fill(input, dim, index, value)", function | method | in_place,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::index_fill_ : &Tensor::index_fill;
       return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.operand("value"));
     },
     "dim=1, index=index4[2], value=2.5"},
    {"scatter(input, dim, index, src: Tensor, *, reduce)", function | method | in_place,
     [](const Args& a) { return scatter_combining(a, a.tensor("src")); },
     "dim=1, index=index4[n,2], src=float[n,2], reduce='multiply'"},
    {"scatter(input, dim, index, value, *, reduce)", function | method | in_place,
     [](const Args& a) {
       const Tensor value =
           full({}, a.scalar("value"), {.dtype = a.input().dtype(), .device = a.input().device()});
       return scatter_combining(a, value.expand_as(a.tensor("index")));
     },
     "dim=1, index=index4[n,2], value=2, reduce='add'"},
    {"scatter_reduce(input, dim, index, src, reduce, *, include_self=True)", function | method | in_place,
     [](const Args& a) { return reduce_by_index(a, a.text("reduce"), a.tensor("src")); },
     "dim=1, index=index4[n,3], src=float[n,3], reduce='amax'"},
    {"masked_scatter(input, mask, source)", function | method | in_place,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::masked_scatter_ : &Tensor::masked_scatter;
       return (a.input().*form)(a.tensor("mask"), a.tensor("source"));
     },
     "mask=bool[n,4]"},
    {"take(input, index)", function | method, [](const Args& a) { return a.input().take(a.tensor("index")); },
     "input=float[2,2], index=index4[n]"},
    {"take_along_dim(input, indices, dim=None)", function | method,
     [](const Args& a) { return take_along_dim(a.input(), a.tensor("indices"), a.optional_integer("dim")); },
     "indices=index4[n,2], dim=1"},
    {"argwhere(input)", function | method, [](const Args& a) { return a.input().nonzero(); },
     "input=bool[n,4]"},
    {"where(condition)", function, [](const Args& a) { return where(a.tensor("condition")); },
     "condition=bool[n,4]"},
    {"searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, sorter=None)",
     function, [](const Args& a) { return search_sorted(a); }, "sorted_sequence=sorted[5]"},
    {"bucketize(input, boundaries, *, out_int32=False, right=False)", function,
     [](const Args& a) {
       return bucketize(a.operand("input"), a.tensor("boundaries"),
                        {.out_int32 = a.flag("out_int32"), .right = a.flag("right")});
     },
     "boundaries=sorted[5]"},
    {"isin(elements, test_elements, *, assume_unique=False, invert=False)", function,
     [](const Args& a) { return is_among(a, "elements", "test_elements"); },
     "elements=int[n,4], test_elements=int[3]"},
    {"isin(elements, test_element: number, *, assume_unique=False, invert=False)", function,
     [](const Args& a) { return is_among(a, "elements", "test_element"); },
     "elements=int[n,4], test_element=3"},
    {"isin(element: number, test_elements, *, assume_unique=False, invert=False)", function,
     [](const Args& a) { return is_among(a, "element", "test_elements"); },
     "element=3, test_elements=int[n]"},
    {"bincount(input, weights=None, minlength=0)", function | method,
     [](const Args& a) { return bincount(a.input(), a.optional_tensor("weights"), a.integer("minlength")); },
     "input=int[n], weights=float[n]"},
    {"unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None)", function | method,
     [](const Args& a) { return asked_for(unique(a.input(), unique_options(a))); },
     "input=int[n,4], return_inverse=True, return_counts=True"},
    {"unique_consecutive(input, return_inverse=False, return_counts=False, dim=None)", function | method,
     [](const Args& a) { return asked_for(unique_consecutive(a.input(), unique_options(a))); },
     "input=index2[n,4], return_counts=True"},

    {"index(input, indices)", aten,
     [](const Args& a) { return index(a.input(), a.tensors("indices", true)); }, "indices=(None, index4[3])"},
    {"_unsafe_index(input, indices)", aten,
     [](const Args& a) { return index(a.input(), a.tensors("indices", true)); }, "indices=(None, index4[3])"},
    {"_unsafe_index_put(input, indices, values, accumulate=False)", aten,
     [](const Args& a) { return put_by_tensors(a); }, "indices=(None, index4[1]), values=float[n,1]"},
    {"_index_put_impl_(input, indices, values, accumulate=False, unsafe=False)", aten,
     [](const Args& a) { return put_by_tensors(a); }, "indices=(None, index4[1]), values=float[n,1]"},
    {"nonzero_numpy(input)", aten, [](const Args& a) { return where(a.input()); }, "input=bool[n,4]"},
    {"constant_pad_nd(input, pad, value=0)", aten,
     [](const Args& a) { return pad(a.input(), a.dims("pad"), "constant", a.scalar("value")); }, "pad=(1,2)"},
    {"_pad_circular(input, pad)", aten,
     [](const Args& a) { return pad(a.input(), a.dims("pad"), "circular"); },
     "input=float[n,2,4], pad=(1,2)"},
    {"reflection_pad1d(input, padding)", aten, [](const Args& a) { return pad_last(a, 1, "reflect"); },
     "input=float[n,2,4], padding=(1,2)"},
    {"reflection_pad2d(input, padding)", aten, [](const Args& a) { return pad_last(a, 2, "reflect"); },
     "input=float[n,2,2,4], padding=(1,2,1,0)"},
    {"reflection_pad3d(input, padding)", aten, [](const Args& a) { return pad_last(a, 3, "reflect"); },
     "input=float[n,2,2,2,4], padding=(1,2,1,0,0,1)"},
    {"replication_pad1d(input, padding)", aten, [](const Args& a) { return pad_last(a, 1, "replicate"); },
     "input=float[n,2,4], padding=(1,2)"},
    {"replication_pad2d(input, padding)", aten, [](const Args& a) { return pad_last(a, 2, "replicate"); },
     "input=float[n,2,2,4], padding=(1,2,1,0)"},
    {"replication_pad3d(input, padding)", aten, [](const Args& a) { return pad_last(a, 3, "replicate"); },
     "input=float[n,2,2,2,4], padding=(1,2,1,0,0,1)"},
    {"one_hot(input, num_classes=-1)", aten,
     [](const Args& a) { return one_hot(a.input(), a.integer("num_classes")); },
     "input=index4[n], num_classes=4"},
    {"embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)", aten,
     [](const Args& a) {
       return embedding(a.tensor("indices"), a.tensor("weight"), aten_padding(a),
                        {.scale_grad_by_freq = a.flag("scale_grad_by_freq")});
     },
     "weight=float[4,3], indices=index4[n]"},
    {"embedding_renorm(input, indices, max_norm, norm_type)", aten | in_place,
     [](const Args& a) {
       Tensor weight = a.in_place() ? a.input() : a.input().clone();
       ops::limit_row_norms(a.name(), weight, a.tensor("indices"), a.real("max_norm"), a.real("norm_type"));
       return weight;
     },
     "input=float[4,3], indices=index4[n], max_norm=1.0, norm_type=2.0"},
    {"embedding_bag(" BAG_PARAMETERS ", padding_idx=None)", aten,
     [](const Args& a) { return aten_bags(a, a.optional_integer("padding_idx")); }, BAG_SAMPLE},
    {"_embedding_bag(" BAG_PARAMETERS ", padding_idx=-1)", aten,
     [](const Args& a) { return aten_bags(a, aten_padding(a)); }, BAG_SAMPLE ", mode=2"},
    {"_embedding_bag_forward_only(" BAG_PARAMETERS ", padding_idx=-1)", aten,
     [](const Args& a) { return aten_bags(a, aten_padding(a)); }, BAG_SAMPLE ", mode=1"},
    {"_unique(input, sorted=True, return_inverse=False)", aten,
     [](const Args& a) { return first_results(unique(a.input(), unique_options(a)), 2); }, "input=int[n,4]"},
    {"_unique2(input, sorted=True, return_inverse=False, return_counts=False)", aten,
     [](const Args& a) { return first_results(unique(a.input(), unique_options(a)), 3); }, "input=int[n,4]"},
    {"unique_dim(input, dim, sorted=True, return_inverse=False, return_counts=False)", aten,
     [](const Args& a) { return first_results(unique(a.input(), unique_options(a)), 3); },
     "input=index2[n,2], dim=0"},
    {"unique_consecutive(input, return_inverse=False, return_counts=False, dim=None)", aten,
     [](const Args& a) { return first_results(unique_consecutive(a.input(), unique_options(a)), 3); },
     "input=index2[n,4]"},
    {"unique_dim_consecutive(input, dim, return_inverse=False, return_counts=False)", aten,
     [](const Args& a) { return first_results(unique_consecutive(a.input(), unique_options(a)), 3); },
     "input=index2[n,2], dim=0"},
};

#undef BAG_PARAMETERS
#undef BAG_SAMPLE

}  // namespace

std::span<const Entry> indexing_entries() { return indexing_list; }

}  // namespace kiln::table
