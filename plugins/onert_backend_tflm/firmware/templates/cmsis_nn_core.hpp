// CMSIS-NN has the same symbols for every core, so it is asked as the operators are added. Only
// with Helium does a fully connected layer need scratch, and only with DSP alone does a pool.
namespace ${name}_detail {
int32_t DenseScratch(const int32_t* shape) __asm__("arm_fully_connected_s8_get_buffer_size");
int32_t PoolScratch(int width, int channels) __asm__("arm_avgpool_s8_get_buffer_size");

static inline bool LibraryMatches() {
  const int32_t shape[] = {1, 1, 1, 1};
  const bool has_helium = DenseScratch(shape) != 0;
  const bool has_dsp_alone = PoolScratch(1, 1) != 0;
  if (${is_expected}) return true;
  MicroPrintf("${name}: CMSIS-NN was built for another core. Build it with this file's -mcpu.");
  return false;
}
}  // namespace ${name}_detail

#undef ${NAME}_LIBRARY_MATCHES
#define ${NAME}_LIBRARY_MATCHES ${name}_detail::LibraryMatches()
