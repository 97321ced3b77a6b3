// A quantized convolution rescales each output channel by a multiplier and a shift, which the
// stock kernels keep in the arena. These registrations point them at the same values in flash.
namespace ${name}_detail {

// A table is its number of channels, the multipliers and the shifts, and 0 channels ends the list.
// Each of the three is padded to ${alignment} bytes, so that they are aligned as in the arena.
alignas(${alignment}) static const int32_t kTables[] = {
${tables}
};
constexpr size_t kWordsAligned = ${alignment} / sizeof(int32_t);

// A context that answers a kernel's first two requests for lasting memory, which are for its
// multipliers and its shifts, with memory that is free again after Prepare.
struct LendingContext : TfLiteContext {
  explicit LendingContext(const TfLiteContext& stock) : TfLiteContext(stock) {}

  uint8_t* lent[2] = {};
  size_t lent_count = 0;
  size_t channels = 0;
};

static inline void* Lend(TfLiteContext* context, size_t bytes) {
  LendingContext& lender = *static_cast<LendingContext*>(context);
  tflite::MicroContext* runtime = tflite::GetMicroContext(context);
  if (lender.lent_count == 2) return runtime->AllocatePersistentBuffer(bytes);
  lender.channels = bytes / sizeof(int32_t);
  return lender.lent[lender.lent_count++] = runtime->AllocateTempBuffer(bytes, alignof(void*));
}

// Finds the table that equals what the kernel computed, so that no result can change.
static inline TfLiteStatus PointAtFlash(tflite::OpDataConv& data, size_t channels) {
  const size_t bytes = channels * sizeof(int32_t);
  for (const int32_t* table = kTables; *table != 0;) {
    const size_t count = static_cast<size_t>(*table);
    const size_t padded = (count + kWordsAligned - 1) / kWordsAligned * kWordsAligned;
    const int32_t* multipliers = table + kWordsAligned;
    const int32_t* shifts = multipliers + padded;
    if (count == channels && memcmp(multipliers, data.per_channel_output_multiplier, bytes) == 0 &&
        memcmp(shifts, data.per_channel_output_shift, bytes) == 0) {
      data.per_channel_output_multiplier = const_cast<int32_t*>(multipliers);  // only ever read
      data.per_channel_output_shift = const_cast<int32_t*>(shifts);
      return kTfLiteOk;
    }
    table = shifts + padded;
  }
  MicroPrintf(
      "${name}: a convolution's table is not in flash. Use this resolver for no other model, "
      "and build TFLite Micro without -ffast-math.");
  return kTfLiteError;
}

template <TFLMRegistration (*Stock)()>
static TfLiteStatus PrepareWithTables(TfLiteContext* context, TfLiteNode* node) {
  LendingContext lender(*context);
  lender.AllocatePersistentBuffer = Lend;
  TfLiteStatus status = Stock().prepare(&lender, node);
  // For floats, some kernels ask for tables too, and neither fill nor read them.
  const bool is_quantized = tflite::micro::GetEvalInput(context, node, 0)->type != kTfLiteFloat32;
  if (status == kTfLiteOk && is_quantized) {
    // In every set of kernels, a convolution's data begins with an OpDataConv.
    status = PointAtFlash(*static_cast<tflite::OpDataConv*>(node->user_data), lender.channels);
  }
  for (uint8_t* buffer : lender.lent) {
    if (buffer != nullptr) tflite::GetMicroContext(context)->DeallocateTempBuffer(buffer);
  }
  return status;
}

template <TFLMRegistration (*Stock)()>
static TFLMRegistration WithTables() {
  TFLMRegistration registration = Stock();
  registration.prepare = PrepareWithTables<Stock>;
  return registration;
}

}  // namespace ${name}_detail
