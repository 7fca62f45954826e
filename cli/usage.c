#include "usage.h"

#include <ctype.h>
#include <limits.h>

#define NET_HELP                                                                                   \
    "NET is a network file, a recipe's name, a model, a TMVA weights file or a booking string.\n"
#define MODEL_HELP "MODEL is a model file or a TMVA weights file. DATA is a file or a folder.\n"

const command_spec command_specs[COMMANDS] = {
    [DEMO] = {"demo", "", 0, 0, "learn to tell synthetic 3-D knots apart", ""},
    [TRAIN] =
        {"train", "NET", 1, 1, "train a network",
         NET_HELP
         "DIR gets model.safetensors, checkpoint.safetensors, metrics.csv and report.html.\n"},
    [EVAL] = {"eval", "MODEL DATA", 2, 2, "score a model on labelled data", MODEL_HELP},
    [PREDICT] = {"predict", "MODEL DATA", 2, 2, "write a model's outputs", MODEL_HELP},
    [INFO] = {"info", "[FILE]", 0, 1, "describe a network, a model, data or a hierarchy",
              "FILE may also be a recipe's name. Without it, the recipes are listed.\n"},
    [SHOW] = {"show", "DATA", 1, 1, "draw a sample as a network sees it", NET_HELP},
    [CONVERT] =
        {"convert", "IN OUT", 2, 2, "write a model in another format",
         "OUT ends in .safetensors, in .xml for TMVA, or in .json for the network alone.\n"},
    [BENCH_LAYER] = {"bench layer", "FILE...", 1, INT_MAX, "time a 3x3x3 submanifold convolution",
                     "The point clouds make one batch. Times are medians, in milliseconds.\n"},
    [BENCH_NETWORK] = {"bench network", "NET FILE...", 2, INT_MAX,
                       "time inference and a training step",
                       NET_HELP "The files make one batch. Times are medians, in milliseconds.\n"},
};

#define AT(member) offsetof(arguments, member)
#define ON(command) (1U << (command))

enum {
    BENCH = ON(BENCH_LAYER) | ON(BENCH_NETWORK),
    RUNNING = ON(TRAIN) | ON(EVAL) | ON(PREDICT),
    READING = RUNNING | ON(INFO) | ON(SHOW) | BENCH,
    TABLES = READING & ~ON(BENCH_LAYER),
    COMPUTING = RUNNING | ON(DEMO) | ON(SHOW) | BENCH,
    ALL = ON(COMMANDS) - 1
};

const flag_spec flag_specs[] = {
    {"--train", "DATA", FLAG_TEXT, AT(train), ON(TRAIN), "the training data",
     .required = ON(TRAIN)},
    {"--test", "DATA", FLAG_TEXT, AT(test), ON(TRAIN), "data to score after each epoch"},
    {"--out", "DIR", FLAG_TEXT, AT(out), ON(TRAIN), "the run's folder", .required = ON(TRAIN)},
    {"--out", "DIR", FLAG_TEXT, AT(out), ON(DEMO), "keep the model in this folder"},
    {"--out", "FILE", FLAG_TEXT, AT(out), ON(PREDICT),
     ".csv, .safetensors, .label, .las or .ply (default: CSV to stdout)"},
    {"--out", "FILE", FLAG_TEXT, AT(out), ON(SHOW), "the PNG file to write", .required = ON(SHOW)},
    {"--epochs", "N", FLAG_INT, AT(epochs), ON(TRAIN) | ON(DEMO), "passes over the training data",
     1},
    {"--batch-size", "N", FLAG_INT, AT(batch_size), RUNNING | ON(BENCH_NETWORK),
     "samples to a batch", 1},
    {"--resume", NULL, FLAG_SWITCH, AT(resume), ON(TRAIN),
     "go on from DIR's checkpoint, if it has one"},
    {"--overwrite", NULL, FLAG_SWITCH, AT(overwrite), ON(TRAIN), "replace the run that DIR holds"},
    {"--start-from", "MODEL", FLAG_TEXT, AT(start_from), ON(TRAIN),
     "copy the first layers of this model"},
    {"--start-layers", "N", FLAG_INT, AT(start_layers), ON(TRAIN),
     "how many to copy (default: all but NET's last)", 1},
    {"--repeat", "N", FLAG_INT, AT(repeat), ON(EVAL) | ON(PREDICT),
     "average N passes, over random pools and augmentation", 1},
    {"--top-k", "K", FLAG_INT, AT(top_k), ON(EVAL), "for the top-k error (default: 5)", 1},
    {"--layer", "NAME", FLAG_TEXT, AT(layer), ON(PREDICT), "write this layer's features instead"},
    {"--node", "NAME", FLAG_LIST, AT(nodes), ON(PREDICT),
     "add this tree node's probability; may be repeated"},
    {"--confidence", "P", FLAG_POSITIVE, AT(confidence), ON(PREDICT),
     "add the most specific node at least so probable"},
    {"--tile-points", "N", FLAG_INT, AT(tile_points), ON(PREDICT),
     "label a cloud in tiles of at most N points", 1},
    {"--network", "NET", FLAG_TEXT, AT(network), ON(SHOW),
     "encode as NET does, and draw each layer's active sites"},
    {"--sample", "N", FLAG_INT, AT(sample), ON(SHOW), "which sample, counted from 0"},
    {"--network", "NET", FLAG_TEXT, AT(network), ON(CONVERT),
     "the layers of a 2015 SparseConvNet's .cnn file"},
    {"--voxel", "SIZE", FLAG_POSITIVE, AT(voxel), ON(BENCH_LAYER), "the width of a site",
     .required = ON(BENCH_LAYER)},
    {"--channels", "N", FLAG_INT, AT(channels), ON(BENCH_LAYER), "channels in and out", 1,
     ON(BENCH_LAYER)},
    {"--repeat", "N", FLAG_INT, AT(repeat), BENCH,
     "timings of each kind (default: a second's worth)", 1},
    {"--only", "inference|training", FLAG_TEXT, AT(only), ON(BENCH_NETWORK), "time one of the two"},
    {"--set", "KEY=VALUE", FLAG_LIST, AT(overrides), TABLES | ON(CONVERT),
     "change the network, as in train.lr=0.1; may be repeated"},
    {"--format", "NAME", FLAG_TEXT, AT(run.format), READING,
     "the data's format, if it is not recognised"},
    {"--encoding", "NAME", FLAG_TEXT, AT(run.encoding), READING | ON(CONVERT),
     "of text files, such as cp1252 or utf-16 (default: utf-8)"},
    {"--columns", "NAMES", FLAG_TEXT, AT(run.columns), READING,
     "the columns of a file that names none, as in x,y,z,intensity"},
    {"--header", "yes|no", FLAG_TEXT, AT(run.header), READING,
     "whether the first line names the columns"},
    {"--dtype", "TYPE", FLAG_TEXT, AT(run.dtype), READING,
     "of a raw .bin file's values (default: float32)"},
    {"--units", "UNIT", FLAG_TEXT, AT(run.units), READING,
     "of a cloud's coordinates: metres, feet or us-feet"},
    {"--sample-column", "COLUMN", FLAG_TEXT, AT(run.sample_column), READING,
     "tells apart the samples of a cloud file, such as event_id"},
    {"--label", "COLUMN", FLAG_TEXT, AT(run.label_column), TABLES,
     "a table's labels: a name, or a number from 1"},
    {"--weight", "COLUMN", FLAG_TEXT, AT(run.weight_column), TABLES, "a table's event weights"},
    {"--target", "COLUMNS", FLAG_TEXT, AT(run.target_columns), TABLES,
     "a table's regression targets, with commas between"},
    {"--hierarchy", "FILE", FLAG_TEXT, AT(run.hierarchy), RUNNING,
     "the class tree: a \"parent child\" list, a .tree or folders"},
    {"--keep-first-parent", NULL, FLAG_SWITCH, AT(run.keep_first_parent), RUNNING | ON(INFO),
     "accept a hierarchy whose nodes have several parents"},
    {"--device", "auto|cpu|cuda|reference", FLAG_CHOICE, AT(compute.device), COMPUTING,
     "where to compute (default: a GPU if there is one)", LACE_DEVICE_AUTO},
    {"--gpu", "N", FLAG_INT, AT(compute.gpu), COMPUTING, "which GPU, counted from 0"},
    {"--precision", "fp32|tf32|bf16|fp16", FLAG_CHOICE, AT(compute.precision), COMPUTING,
     "of products (default: the network's, else fp32)", LACE_PRECISION_FP32},
    {"--threads", "N", FLAG_INT, AT(compute.threads), COMPUTING, "default: one for each core", 1},
    {"--seed", "N", FLAG_SEED, AT(compute.seed), COMPUTING | ON(CONVERT),
     "of everything random (default: 0)"},
    {"--json", NULL, FLAG_SWITCH, AT(json), ALL, "print the result as JSON"},
    {"--quiet", NULL, FLAG_SWITCH, AT(quiet), RUNNING | ON(DEMO), "show no progress"},
    {NULL}};

enum { HELP_COLUMN = 28 };

/* Finishes a line of which `width` characters are written. */
static void print_beside(FILE *stream, int width, const char *help) {
    if (width >= HELP_COLUMN) fputc('\n', stream);
    fprintf(stream, "%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : HELP_COLUMN, "", help);
}

void print_overview(FILE *stream) {
    fputs("usage: lacenet COMMAND [ARGUMENTS]\n\n"
          "Convolutional networks on spatially sparse data.\n\n",
          stream);
    for (const command_spec *spec = command_specs; spec < command_specs + COMMANDS; spec++)
        print_beside(stream, fprintf(stream, "  %s %s", spec->name, spec->operands), spec->summary);
    fputs(
        "\n`lacenet COMMAND --help` lists a command's flags, `lacenet info` the built-in recipes,\n"
        "and `lacenet --version` gives the version.\n",
        stream);
}

void print_command_help(command_id command) {
    const command_spec *spec = &command_specs[command];
    printf("usage: lacenet %s%s%s", spec->name, spec->most ? " " : "", spec->operands);
    for (const flag_spec *flag = flag_specs; flag->name; flag++)
        if (among(flag->required, command)) printf(" %s %s", flag->name, flag->value);
    printf(" [FLAGS]\n\n%c%s.\n%s\n", toupper(spec->summary[0]), spec->summary + 1, spec->details);
    for (const flag_spec *flag = flag_specs; flag->name; flag++)
        if (among(flag->commands, command))
            print_beside(stdout, printf("  %s %s", flag->name, flag->value ? flag->value : ""),
                         flag->help);
}
