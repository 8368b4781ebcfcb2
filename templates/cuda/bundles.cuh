// Neighbours that move with one instruction. The kernel defines their number, `width`, first.

template <class Type>
struct alignas(sizeof(Type) * width) Bundle {
  Type items[width];
};

template <class Type>
KILN_INLINE Bundle<Type>& bundle_at(const Type* data, i64 i) {
  return *reinterpret_cast<Bundle<Type>*>(const_cast<Type*>(data + i));
}

template <class Type>
KILN_INLINE bool starts_bundle(const Type* data) {
  return u64(data) % sizeof(Bundle<Type>) == 0;
}
