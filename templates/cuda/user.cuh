// Comes before a user's __global__ function, and turns it into one that a kernel can call.
#undef __global__
#define __global__ __device__ __forceinline__
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

// What an element is, whatever its sign: its size, negated for floats; 0 for a type that may stand for any.
template <class T>
constexpr int kiln_kind = 0;
template <class T>
constexpr int kiln_kind<const T> = kiln_kind<T>;
#define X(Type, kind) \
  template <>         \
  constexpr int kiln_kind<Type> = kind;
X(bool, 1)
X(b8, 1)
X(char, 1)
X(i8, 1)
X(u8, 1)
X(i16, 2)
X(u16, 2)
X(f16, 2)
X(bf16, 2)
X(i32, 4)
X(u32, 4)
X(long, 8)
X(unsigned long, 8)
X(i64, 8)
X(u64, 8)
X(f32, -4)
X(f64, -8)
#undef X

// Converts to a pointer to the tensor's element type, to a struct such as float4, or to void.
template <class Element>
struct KilnPointer {
  Element* address;

  template <class Wanted>
  KILN_INLINE operator Wanted*() const {
    static_assert(kiln_kind<Wanted> == 0 || kiln_kind<Wanted> == kiln_kind<Element>,
                  "a tensor's dtype is not the element type of its parameter");
    return reinterpret_cast<Wanted*>(address);
  }

  // So that a pointer never passes for a flag or a number.
  template <class Wanted, int = sizeof(Wanted() * Wanted())>
  operator Wanted() const = delete;
};

template <class Element>
KILN_INLINE KilnPointer<Element> kiln_pointer(Element* address) {
  return {address};
}
