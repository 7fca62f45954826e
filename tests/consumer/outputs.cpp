// Prints the library's version, and how many outputs a model has.
#include <lacenet/lacenet.h>

#include <cstdio>

int main(int argc, char **argv) {
    lace_model *model = nullptr;
    if (argc != 2 || lace_model_load(argv[1], &model) != LACE_OK) return 1;
    std::printf("%s %d\n", lace_version(), lace_model_outputs(model));
    lace_model_free(model);
}
