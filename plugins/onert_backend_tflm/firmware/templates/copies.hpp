// A SLICE and a CONCATENATION that copy whole runs of bytes, and keep nothing in the arena. They
// write in the stock kernels' order. What those check in Prepare, optimize has checked.
namespace ${name}_detail {

constexpr int kMaxSliceRank = 5;

// The plan may put an output on its input, as a view, or below it. Runs are copied from the lowest
// up, so none is overwritten before it is read.
static inline void CopyRun(uint8_t* to, const uint8_t* from, size_t bytes) {
  if (to != from) memmove(to, from, bytes);
}

// An axis along which a slice's runs lie apart.
struct Axis {
  size_t count;
  size_t step;  // in bytes
};

// Copies the runs along `depth` axes, of which the first is the innermost. Returns their end.
static inline uint8_t* CopyAlong(uint8_t* to, const uint8_t* from, size_t run, const Axis* axes,
                                 int depth) {
  if (depth == 0) {
    CopyRun(to, from, run);
    return to + run;
  }
  const Axis axis = axes[depth - 1];
  for (size_t index = 0; index < axis.count; ++index, from += axis.step) {
    to = CopyAlong(to, from, run, axes, depth - 1);
  }
  return to;
}

static inline int32_t IndexAt(const TfLiteEvalTensor* indices, int axis) {
  const bool is_wide = indices->type == kTfLiteInt64;
  return is_wide ? static_cast<int32_t>(indices->data.i64[axis]) : indices->data.i32[axis];
}

static inline TfLiteStatus InvokeSlice(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteEvalTensor* input = tflite::micro::GetEvalInput(context, node, 0);
  const TfLiteEvalTensor* begins = tflite::micro::GetEvalInput(context, node, 1);
  const TfLiteEvalTensor* sizes = tflite::micro::GetEvalInput(context, node, 2);
  TfLiteEvalTensor* output = tflite::micro::GetEvalOutput(context, node, 0);
  if (input->dims->size > kMaxSliceRank) return kTfLiteError;

  size_t step = 0;
  TF_LITE_ENSURE_STATUS(tflite::TfLiteTypeSizeOf(input->type, &step));
  const uint8_t* from = input->data.uint8;
  size_t run = step;
  Axis axes[kMaxSliceRank];
  int depth = 0;
  for (int axis = input->dims->size - 1; axis >= 0; --axis) {
    const int32_t side = input->dims->data[axis];
    const int32_t begin = IndexAt(begins, axis);
    const int32_t size = IndexAt(sizes, axis);
    if (begin < 0 || begin > side || size < -1 || size > side - begin) return kTfLiteError;
    const size_t count = static_cast<size_t>(size == -1 ? side - begin : size);
    const bool is_whole_so_far = run == step;
    if (is_whole_so_far) {
      run *= count;
    } else {
      axes[depth++] = {count, step};
    }
    from += static_cast<size_t>(begin) * step;
    step *= static_cast<size_t>(side);
  }
  CopyAlong(output->data.uint8, from, run, axes, depth);
  return kTfLiteOk;
}

constexpr int kMaxConcatenated = 10;

static inline TfLiteStatus InvokeConcatenation(TfLiteContext* context, TfLiteNode* node) {
  TfLiteEvalTensor* output = tflite::micro::GetEvalOutput(context, node, 0);
  const int count = node->inputs->size;
  if (count > kMaxConcatenated) return kTfLiteError;

  const int rank = output->dims->size;
  const int stored_axis = static_cast<const TfLiteConcatenationParams*>(node->builtin_data)->axis;
  const int joined = stored_axis < 0 ? stored_axis + rank : stored_axis;
  size_t rows = 1;
  size_t step = 0;
  TF_LITE_ENSURE_STATUS(tflite::TfLiteTypeSizeOf(output->type, &step));
  for (int axis = 0; axis < rank; ++axis) {
    const size_t side = static_cast<size_t>(output->dims->data[axis]);
    if (axis < joined) rows *= side;
    if (axis > joined) step *= side;
  }

  // Each row of the output is one row of each input.
  struct Part {
    const uint8_t* start;
    size_t row_bytes;
  } parts[kMaxConcatenated];
  for (int slot = 0; slot < count; ++slot) {
    const TfLiteEvalTensor* input = tflite::micro::GetEvalInput(context, node, slot);
    parts[slot] = {input->data.uint8, static_cast<size_t>(input->dims->data[joined]) * step};
  }
  uint8_t* to = output->data.uint8;
  for (size_t row = 0; row < rows; ++row) {
    for (int slot = 0; slot < count; ++slot) {
      const Part& part = parts[slot];
      CopyRun(to, part.start + row * part.row_bytes, part.row_bytes);
      to += part.row_bytes;
    }
  }
  return kTfLiteOk;
}

static inline TFLMRegistration Register_SLICE() {
  return tflite::micro::RegisterOp(nullptr, nullptr, InvokeSlice);
}

static inline TFLMRegistration Register_CONCATENATION() {
  return tflite::micro::RegisterOp(nullptr, nullptr, InvokeConcatenation);
}

}  // namespace ${name}_detail
