// The elements and the packs of an elementwise kernel.
#include "cuda/loops.cuh"

// Maps the elements from `first` up to `end` one by one; locate(i) gives an element's offsets.
template <int batch, class Locate>
KILN_INLINE void map_elements(const Context& context, const Pointers& pointers, Index first, Index end,
                              Locate locate, u32& fault) {
  for_each_input<1, batch>(
      pointers, {}, first + global_thread(), end, grid_threads(), locate,
      [&](const Inputs* in, const Offsets& at) { write(pointers, at, apply(*in, context, fault)); });
}

template <Access access, class Type>
KILN_INLINE void store_pack(Type* data, Index offset, Index stride, const Value<Type>* values) {
  if constexpr (access == dense) {
    Pack<Type> pack;
    KILN_UNROLL
    for (int i = 0; i < pack_width; ++i) pack.items[i] = narrow<Type>(values[i]);
    *reinterpret_cast<decltype(pack.bits)*>(data + offset) = pack.bits;
  } else {
    KILN_UNROLL
    for (int i = 0; i < pack_width; ++i)
      store(data, access == uniform ? offset : offset + i * stride, values[i]);
  }
}

KILN_INLINE void map_pack(const Context& context, const Pointers& pointers, const Strides& strides,
                          const Offsets& at, u32& fault) {
  Inputs in[pack_width];
  Outputs out[pack_width];
  read_pack(pointers, strides, at, in);
  KILN_UNROLL
  for (int i = 0; i < pack_width; ++i) out[i] = apply(in[i], context, fault);
#define X(name, Type, access)                                             \
  Value<Type> name[pack_width];                                           \
  KILN_UNROLL for (int i = 0; i < pack_width; ++i) name[i] = out[i].name; \
  store_pack<access>(pointers.name, at.name, Index(strides.name), name);
  KILN_OUTPUTS(X)
#undef X
}
