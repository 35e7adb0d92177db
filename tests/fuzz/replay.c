/* Stands in for libFuzzer: gives each file that is named to the harness, once. */
#include "tests/fuzz/harness.h"

static void replay(const char *path)
{
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "the input can be opened", path);
    size_t size = (size_t)ftell(file);
    uint8_t *data = malloc(size ? size : 1);
    require(data && fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, size, file) == size, "the input can be read", path);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv)
{
    require(argc > 1, "there are inputs to replay", "");
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        replay(argv[i]);
    }
    return 0;
}
