/* Prints the PTX of a file. */
#include <stdio.h>
#include <tilec/tilec.h>

int main(int argc, char **argv)
{
    TilecReport *report = tilec_report_create();
    TilecProgram *program = tilec_program_load(report, argv[argc - 1], NULL, 0);
    TilecInstance *instance = program ? tilec_instantiate(report, program, NULL, NULL, 0) : NULL;
    const char *ptx = instance ? tilec_compile(report, instance, NULL, NULL, 0) : NULL;
    fputs(ptx ? ptx : tilec_report_messages(report), stdout);
    return !ptx;
}
