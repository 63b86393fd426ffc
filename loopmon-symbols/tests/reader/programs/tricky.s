# Code that only an assembler writes.
.macro function name
    .globl \name
    .type \name, @function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm

.text
function main
    ret
end main

function data_inside
    jmp 1f
    .byte 0xc3, 0xc3
1:  ret
end data_inside

function data_after_abort
    test %edi, %edi
    jz 1f
    push %rax
    call abort@plt
    .byte 0x58, 0xc3
1:  ret
end data_after_abort

function dead_code
    test %edi, %edi
    jz 1f
    jmp *%rsi
1:  push %rax
    call exit@plt
    call abort@plt
end dead_code

function impossible_branch
    push %rax
    test %edi, %edi
    js 1f
    pop %rax
    ret
1:
end impossible_branch

function landing_marked
    endbr64
    ret
end landing_marked

function vector_first
    vmovd %xmm0, %edi
    lea (%rdi, %rsi), %eax
    ret
end vector_first

function tests_first
    sub $24, %rsp
    test %rdi, %rdi
    jz 1f
    inc %rax
1:  add $24, %rsp
    ret
end tests_first

function loops_at_its_test
    sub $24, %rsp
1:  cmpl $0, (%rdi)
    jz 1b
    add $24, %rsp
    ret
end loops_at_its_test

function large_frame
    sub $256, %rsp
    test %rdi, %rdi
    jz 1f
    inc %rax
1:  add $256, %rsp
    ret
end large_frame

function loop_first
    endbr64
1:  dec %edi
    jnz 1b
    ret
end loop_first

function overlapping
    test %edi, %edi
    jz 1f + 1
1:  mov $0xc3, %eax
    ret
end overlapping

function unbalanced
    push %rdi
    ret
end unbalanced

function conditional_tail
    test %edi, %edi
    jnz puts@plt
    ret
end conditional_tail

function computed_jump
    lea 1f(%rip), %rax
    add %rdi, %rax
    jmp *%rax
1:  ret
end computed_jump

function runs_on
    inc %edi
end runs_on

function sizeless
    ret

.section .note.GNU-stack, "", @progbits
