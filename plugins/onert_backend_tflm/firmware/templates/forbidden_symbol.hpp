// ${why}
__asm__(
    ".ifndef ${symbol}\n"
    ".globl ${neighbour}\n"  // makes the linker open the object file that would define it
    ".pushsection .rodata.${advice},\"aG\",%progbits,onert_backend.${symbol},comdat\n"
    ".globl ${symbol}\n"
    "${symbol}: .byte 0\n"
    ".popsection\n"
    ".endif\n");
