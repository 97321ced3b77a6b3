// Only the target's kernels define this. The linker keeps a constructor, used or not.
namespace ${name}_detail {
extern ${declaration} __asm__("${symbol}");

__attribute__((constructor)) static void ${advice}() {
  __asm__ volatile("" : : "r"(&tuned_kernel));
}
}  // namespace ${name}_detail
