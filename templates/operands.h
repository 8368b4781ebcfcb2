// Structs with one field for each operand, made from the kernel's KILN_INPUTS, KILN_OUTPUTS and other lists.
// Those that the host fills have only 8-byte fields. Offsets and strides are in elements.

// How an operand moves along a run, which is the fastest axis.
enum Access { strided, dense, uniform, transposed };

#define KILN_OPERANDS(X) KILN_INPUTS(X) KILN_OUTPUTS(X)

struct Context {
  u32* fault_word;
  u64 fault_tag;
#define X(name, Type) Type* name;
  KILN_TABLES(X)
#undef X
#define X(name, Type) alignas(8) Type name;
  KILN_NUMBERS(X)
#undef X
};

#define X(name, Type, access) Pointer<Type> name;
struct Pointers {
  KILN_OPERANDS(X)
};
#undef X

#define X(name, Type, access) i64 name;
struct Strides {
  KILN_OPERANDS(X)
};
#undef X

#define X(name, Type, access) Index name;
struct Offsets {
  KILN_OPERANDS(X)
};
#undef X

#define X(name, Type, access) Value<Type> name;
struct Inputs {
  KILN_INPUTS(X)
};
struct Outputs {
  KILN_OUTPUTS(X)
};
#undef X

#define X(name, Type) Type name;
struct Accumulator {
  KILN_ACCUMULATOR(X)
};
#undef X

// Axes are listed fastest first.
struct Axis {
  i64 size;
  // n / size is (high_half(n * multiplier) + n) >> shift, for n below 2^31. Set for GPUs only.
  u32 multiplier;
  u32 shift;
  Strides strides;
};

KILN_INLINE Offsets advance(Offsets at, const Strides& strides, Index steps) {
#define X(name, Type, access) at.name += Index(strides.name) * steps;
  KILN_OPERANDS(X)
#undef X
  return at;
}

// The same along a run, where most strides are known to the compiler.
KILN_INLINE Offsets along_run(Offsets at, const Strides& strides, Index steps) {
#define X(name, Type, access) \
  at.name += access == uniform ? 0 : access == strided ? Index(strides.name) * steps : steps;
  KILN_OPERANDS(X)
#undef X
  return at;
}

KILN_INLINE Inputs read(const Pointers& pointers, const Offsets& at) {
#define X(name, Type, access) load(pointers.name, at.name),
  return {KILN_INPUTS(X)};
#undef X
}

KILN_INLINE void write(const Pointers& pointers, const Offsets& at, const Outputs& out) {
#define X(name, Type, access) store(pointers.name, at.name, out.name);
  KILN_OUTPUTS(X)
#undef X
}

#define X(name, Type) +1
constexpr int table_count = 0 KILN_TABLES(X);
#undef X

// An access to a table takes the same branch. Elsewhere a maximum, with no select before it, lets the loop
// vectorise.
KILN_INLINE void note_fault(bool ok, u32 code, u32& fault) {
  if (table_count != 0) {
    if (!ok) fault = code;
  } else {
    const u32 own = code & (u32(ok) - 1);
    fault = fault < own ? own : fault;
  }
}

KILN_INLINE void report(const Context& context, u32 fault) {
  if (fault != 0) *context.fault_word = u32(context.fault_tag) | fault;
}
