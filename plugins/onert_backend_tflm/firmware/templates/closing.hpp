};

/* The rest is for C++ that has TFLite Micro on its include path. */
#if defined(__cplusplus) && defined(__has_include)
#if __has_include("tensorflow/lite/micro/micro_interpreter.h")
extern "C++" {

#include <new>

#include "tensorflow/lite/micro/kernels/conv.h"
#include "tensorflow/lite/micro/kernels/kernel_util.h"
#include "tensorflow/lite/micro/memory_helpers.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

${sections}
}  // extern "C++"
#endif
#endif

#endif
