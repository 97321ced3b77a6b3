// Lets Python call the kernels that the header net.h registers, through the mock runtime.
#include "net.h"

static const tflite::MicroOpResolver& Registered() { return net_set_up()->resolver; }

extern "C" int slice(TfLiteEvalTensor* tensors) {
  TfLiteIntArray inputs = {3, {}};
  TfLiteNode node = {&inputs, tensors, nullptr, nullptr};
  return Registered().Slice.invoke(nullptr, &node);
}

extern "C" int concatenate(TfLiteEvalTensor* tensors, int count, int axis) {
  TfLiteIntArray inputs = {count, {}};
  const TfLiteConcatenationParams parameters = {axis};
  TfLiteNode node = {&inputs, tensors, nullptr, &parameters};
  return Registered().Concatenation.invoke(nullptr, &node);
}

// The stock convolution "computes" this table: the multipliers, and then the shifts.
static const int32_t* computed;
static size_t computed_channels;

static TfLiteStatus StockPrepare(TfLiteContext* context, TfLiteNode* node) {
  const size_t bytes = computed_channels * sizeof(int32_t);
  auto keep = [&](const int32_t* values) {
    void* buffer = context->AllocatePersistentBuffer(context, bytes);
    return static_cast<int32_t*>(memmove(buffer, values, bytes));
  };
  tflite::OpDataConv& data = *static_cast<tflite::OpDataConv*>(node->user_data);
  data.per_channel_output_multiplier = keep(computed);
  data.per_channel_output_shift = keep(computed + computed_channels);
  context->AllocatePersistentBuffer(context, 7);  // Whatever else it wants, it keeps.
  return kTfLiteOk;
}

TFLMRegistration tflite::Register_CONV_2D() { return {StockPrepare, nullptr}; }
TFLMRegistration tflite::Register_DEPTHWISE_CONV_2D() { return {StockPrepare, nullptr}; }

struct Prepared {
  int32_t* multipliers;
  int32_t* shifts;
  size_t kept_bytes;
  int still_lent;
};

extern "C" int prepare(TfLiteEvalTensor* input, const int32_t* table, int channels, Prepared* out) {
  computed = table;
  computed_channels = static_cast<size_t>(channels);
  tflite::MicroContext runtime;
  TfLiteContext context = {nullptr, &runtime};
  tflite::OpDataConv data = {};
  TfLiteNode node = {nullptr, input, &data, nullptr};
  const TfLiteStatus status = Registered().Conv2D.prepare(&context, &node);
  *out = {data.per_channel_output_multiplier, data.per_channel_output_shift, runtime.kept,
          runtime.lent};
  return status;
}
