// Sets the model up in your arena, and returns its interpreter. On failure it logs the cause and
// returns null. Each call starts afresh, in place of the interpreter of the call before.
static inline tflite::MicroInterpreter* ${name}_set_up(uint8_t* arena, size_t size${more_parameters}) {
  using Resolver = tflite::MicroMutableOpResolver<${resolver_size}>;
  using Interpreter = tflite::MicroInterpreter;
  // Nothing here is ever destroyed: by the next call, another model may have used the arena.
  alignas(Resolver) static uint8_t resolver_room[sizeof(Resolver)];
  alignas(Interpreter) static uint8_t interpreter_room[sizeof(Interpreter)];

#if defined(${NAME}_ARENA_SIZE) && !defined(${NAME}_UNCHECKED)
  // Some kernels do not look whether they got their memory, so too little would be a hard fault.
  const size_t unaligned = static_cast<size_t>(tflite::AlignPointerUp(arena, ${alignment}) - arena);
  if (size < unaligned + ${NAME}_ARENA_SIZE) {
    MicroPrintf("${name}: give it ${NAME}_ARENA_SIZE bytes, aligned to ${alignment}.");
    return nullptr;
  }
#endif

  Resolver& resolver = *::new (resolver_room) Resolver;
  if (!${NAME}_ADD_OPERATORS(resolver${more_arguments})) return nullptr;

  tflite::MicroAllocator* allocator = tflite::MicroAllocator::Create(arena, size);
  tflite::MicroResourceVariables* variables = ${variables};
  Interpreter* interpreter = ::new (interpreter_room)
      Interpreter(tflite::GetModel(${name}_data), resolver, allocator, variables);
  return interpreter->AllocateTensors() == kTfLiteOk ? interpreter : nullptr;
}

#ifdef ${NAME}_ARENA_SIZE
// The same, in a static arena of the model's own.
static inline tflite::MicroInterpreter* ${name}_set_up(${parameters}) {
  alignas(${alignment}) static uint8_t arena[${NAME}_ARENA_SIZE];
  return ${name}_set_up(arena, sizeof arena${more_arguments});
}
#endif
