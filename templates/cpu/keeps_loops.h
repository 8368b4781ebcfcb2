// For a function with small arrays of lanes. g++ would set and copy them as bytes, and the vector loads that
// follow would stall.
#ifdef __clang__
#define KILN_KEEPS_LOOPS __attribute__((noinline))
#else
#define KILN_KEEPS_LOOPS __attribute__((noinline, optimize("no-tree-loop-distribute-patterns")))
#endif
