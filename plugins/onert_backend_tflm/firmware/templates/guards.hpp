// The arena's size and the memory plan hold for one build, and any other is refused here. To build
// for another place all the same, such as a test on a PC, define ${NAME}_UNCHECKED.
#ifndef ${NAME}_UNCHECKED

#if __has_include("sdkconfig.h")
#include "sdkconfig.h"
#endif

#ifndef TF_LITE_STATIC_MEMORY
#error "${name}: define TF_LITE_STATIC_MEMORY, for TFLite Micro and for each file that includes it."
#endif
${of_the_compiler}

// The library may have been built with other flags than this file, and only the linker sees both.
// It prints no text of ours but the names of sections and functions, so those are the messages.
#if defined(__GNUC__) && defined(__ELF__)

${of_the_linker}
#endif
#endif
