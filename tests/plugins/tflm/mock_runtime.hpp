// Just enough of TFLite Micro's interface for a header to compile and run against it.
// It includes nothing, so that it compiles for 32 bits where there is no 32-bit C library.
#pragma once

typedef __SIZE_TYPE__ size_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __INT32_TYPE__ int32_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __INT64_TYPE__ int64_t;
extern "C" int memcmp(const void*, const void*, size_t) noexcept;
extern "C" void* memmove(void*, const void*, size_t) noexcept;
extern "C" int puts(const char*);
inline void* operator new(size_t, void* room) { return room; }

enum TfLiteStatus { kTfLiteOk, kTfLiteError };
enum TfLiteFusedActivation { kTfLiteActNone };
// Here a type's number is its size, but for the floats'.
enum TfLiteType { kTfLiteFloat32, kTfLiteInt8, kTfLiteInt16, kTfLiteInt32 = 4, kTfLiteInt64 = 8 };
#define TF_LITE_ENSURE_STATUS(call) \
  if ((call) != kTfLiteOk) return kTfLiteError

struct TfLiteIntArray {
  int size;
  int data[11];
};
struct TfLiteEvalTensor {
  union {
    uint8_t* uint8;
    int32_t* i32;
    int64_t* i64;
  } data;
  TfLiteIntArray* dims;
  TfLiteType type;
};
struct TfLiteTensor {
  void* fields[sizeof(TfLiteType) == 1 || sizeof(void*) == 8 ? 8 : 10];
};
struct TfLiteConcatenationParams {
  int axis;
};
struct TfLiteNode {
  TfLiteIntArray* inputs;
  TfLiteEvalTensor* tensors;  // the inputs, and then the output
  void* user_data;
  const void* builtin_data;
};
struct TfLiteContext {
  void* (*AllocatePersistentBuffer)(TfLiteContext*, size_t);
  void* impl_;
};
struct TFLMRegistration {
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
};

inline void MicroPrintf(const char* message) { puts(message); }

namespace tflite {

struct NodeAndRegistration {
  void* fields[8];
};
struct SubgraphAllocations {
  void* fields[2];
#ifdef USE_TFLM_COMPRESSION
  void* compressed;
#endif
};
struct OpDataConv {
  int32_t* per_channel_output_multiplier;
  int32_t* per_channel_output_shift;
  int32_t others[12];
};

struct MicroContext {
  void* AllocatePersistentBuffer(size_t bytes) {
    kept += bytes;
    return room;
  }
  uint8_t* AllocateTempBuffer(size_t, size_t) { return room[lent++]; }
  void DeallocateTempBuffer(uint8_t*) { --lent; }

  size_t kept = 0;
  int lent = 0;
  alignas(16) uint8_t room[2][1024];
};
inline MicroContext* GetMicroContext(TfLiteContext* context) {
  return static_cast<MicroContext*>(context->impl_);
}

inline uint8_t* AlignPointerUp(uint8_t* at, size_t alignment) {
  return at + -reinterpret_cast<uintptr_t>(at) % alignment;
}
inline TfLiteStatus TfLiteTypeSizeOf(TfLiteType type, size_t* size) {
  *size = type == kTfLiteFloat32 ? 4 : static_cast<size_t>(type);
  return kTfLiteOk;
}

namespace micro {
inline TfLiteEvalTensor* GetEvalInput(TfLiteContext*, TfLiteNode* node, int slot) {
  return node->tensors + slot;
}
inline TfLiteEvalTensor* GetEvalOutput(TfLiteContext*, TfLiteNode* node, int) {
  return node->tensors + node->inputs->size;
}
using Step = TfLiteStatus (*)(TfLiteContext*, TfLiteNode*);
inline TFLMRegistration RegisterOp(void*, Step prepare, Step invoke) { return {prepare, invoke}; }
}  // namespace micro

TFLMRegistration Register_CONV_2D();
TFLMRegistration Register_DEPTHWISE_CONV_2D();

struct MicroOpResolver {
#define MOCK_OPERATOR(name)                                         \
  TFLMRegistration name = {};                                       \
  TfLiteStatus Add##name(const TFLMRegistration& registration = {}) { \
    name = registration;                                            \
    ++count;                                                        \
    return kTfLiteOk;                                               \
  }
  MOCK_OPERATOR(Conv2D)
  MOCK_OPERATOR(DepthwiseConv2D)
  MOCK_OPERATOR(Slice)
  MOCK_OPERATOR(Concatenation)
  MOCK_OPERATOR(Relu)
  MOCK_OPERATOR(VarHandle)
  MOCK_OPERATOR(AssignVariable)
  MOCK_OPERATOR(ReadVariable)
  TfLiteStatus AddCustom(const char*, const TFLMRegistration* registration) {
    custom = registration;
    ++count;
    return kTfLiteOk;
  }

  const TFLMRegistration* custom = nullptr;
  int count = 0;
};
template <unsigned>
struct MicroMutableOpResolver : MicroOpResolver {};

struct MicroAllocator {
  static MicroAllocator* Create(uint8_t* arena, size_t size) {
    return new (arena) MicroAllocator{size, 0};
  }

  size_t size;
  int variables;
};
struct MicroResourceVariables {
  static MicroResourceVariables* Create(MicroAllocator* allocator, int count) {
    static MicroResourceVariables variables;
    allocator->variables = count;
    return &variables;
  }
};

inline const unsigned char* GetModel(const unsigned char* data) { return data; }

struct MicroInterpreter {
  MicroInterpreter(const unsigned char* data, const MicroOpResolver& operators,
                   MicroAllocator* arena, MicroResourceVariables* state)
      : model(data), resolver(operators), allocator(arena), variables(state) {}
  TfLiteStatus AllocateTensors() {
    is_allocated = true;
    return kTfLiteOk;
  }

  const unsigned char* model;
  const MicroOpResolver& resolver;
  MicroAllocator* allocator;
  MicroResourceVariables* variables;
  bool is_allocated = false;
};

}  // namespace tflite
