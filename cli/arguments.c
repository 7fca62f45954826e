#include "arguments.h"

#include "console.h"
#include "usage.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool parse_whole(const char *text, uint64_t most, uint64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && !errno && *value <= most;
}

/* The position of `word` in "a|b|c", or -1. */
static int find_choice(const char *choices, const char *word) {
    for (int position = 0; *choices; position++) {
        const size_t length = strcspn(choices, "|");
        if (length == strlen(word) && !strncmp(choices, word, length)) return position;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

static void add_word(word_list *list, const char *word) { list->words[list->count++] = word; }

static bool store(const flag_spec *flag, const char *text, arguments *parsed) {
    void *member = (char *)parsed + flag->offset;
    uint64_t whole = 0;
    char *end = NULL;
    switch (flag->type) {
    case FLAG_SWITCH: *(bool *)member = true; return true;
    case FLAG_TEXT: *(const char **)member = text; return true;
    case FLAG_LIST: add_word(member, text); return true;
    case FLAG_CHOICE:
        *(int *)member = flag->low + find_choice(flag->value, text);
        return *(int *)member >= flag->low ||
               complain("%s takes one of %s, not \"%s\"", flag->name, flag->value, text);
    case FLAG_INT:
        if (!parse_whole(text, INT32_MAX, &whole) || whole < (uint64_t)flag->low) break;
        *(int32_t *)member = (int32_t)whole;
        return true;
    case FLAG_SEED:
        if (!parse_whole(text, UINT64_MAX, member)) break;
        return true;
    case FLAG_POSITIVE:
        *(double *)member = strtod(text, &end);
        return (!*end && isfinite(*(double *)member) && *(double *)member > 0) ||
               complain("%s takes a positive number, not \"%s\"", flag->name, text);
    }
    return complain("%s takes a whole number from %d, not \"%s\"", flag->name, flag->low, text);
}

/* Takes "--flag", "--flag value" or "--flag=value" off the words, and marks it in `seen`. */
static bool parse_flag(char ***words, arguments *parsed, uint64_t *seen) {
    const char *word = *(*words)++;
    const int length = (int)strcspn(word, "=");
    const char *command = command_specs[parsed->command].name;
    const flag_spec *flag = flag_specs;
    while (flag->name && !(among(flag->commands, parsed->command) &&
                           !strncmp(flag->name, word, length) && !flag->name[length]))
        flag++;
    if (!flag->name)
        return complain("%s has no flag %.*s; see `lacenet %s --help`", command, length, word,
                        command);
    *seen |= (uint64_t)1 << (flag - flag_specs);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (flag->type == FLAG_SWITCH)
        return value ? complain("%s takes no value", flag->name) : store(flag, "", parsed);
    if (!value && **words && strncmp(**words, "--", 2) != 0) value = *(*words)++;
    if (!value || !*value) return complain("%s needs a value: %s", flag->name, flag->value);
    return store(flag, value, parsed);
}

static bool parse_words(char **words, arguments *parsed) {
    const command_spec *spec = &command_specs[parsed->command];
    uint64_t seen = 0;
    for (bool flags = true; *words;) {
        if (flags && !strcmp(*words, "--")) {
            flags = false;
            words++;
        } else if (!flags || (*words)[0] != '-') {
            add_word(&parsed->operands, *words++);
        } else if (!parse_flag(&words, parsed, &seen)) {
            return false;
        }
    }
    if (parsed->operands.count < spec->fewest)
        return complain("%s needs %s; see `lacenet %s --help`", spec->name, spec->operands,
                        spec->name);
    if (parsed->operands.count > spec->most)
        return complain("%s did not expect \"%s\"; see `lacenet %s --help`", spec->name,
                        parsed->operands.words[spec->most], spec->name);
    for (const flag_spec *flag = flag_specs; flag->name; flag++)
        if (among(flag->required, parsed->command) && !(seen >> (flag - flag_specs) & 1))
            return complain("%s needs %s %s", spec->name, flag->name, flag->value);
    if (parsed->command == PREDICT && parsed->json && !parsed->out)
        return complain("predict --json needs --out FILE, or the predictions would mix with it");
    return true;
}

/* Takes a command's one or two words off the front. Gives COMMANDS if there is none. */
static command_id parse_command(char ***words) {
    for (command_id command = 0; **words && command < COMMANDS; command++) {
        const char *name = command_specs[command].name;
        const size_t length = strcspn(name, " ");
        const char *first = (*words)[0], *second = (*words)[1];
        if (strncmp(first, name, length) != 0 || first[length]) continue;
        if (name[length] && (!second || strcmp(second, name + length + 1) != 0)) continue;
        *words += name[length] ? 2 : 1;
        return command;
    }
    return COMMANDS;
}

static bool has_word(char **words, const char *wanted) {
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (!strcmp(*words, wanted)) return true;
    return false;
}

/* Gives true if the words only ask for help or the version, which it then prints. */
static bool answer_question(char **words, command_id command, bool help) {
    if (help || has_word(words, "--help") || has_word(words, "-h")) {
        if (command == COMMANDS)
            print_overview(stdout);
        else
            print_command_help(command);
        return true;
    }
    if (!has_word(words, "--version")) return false;
    printf("lacenet %s\n", lace_version());
    return true;
}

bool parse_arguments(int argc, char **argv, arguments *parsed, int *exit_status) {
    *parsed =
        (arguments){.compute.size = sizeof(lace_compute), .run.size = sizeof(lace_run_options)};
    *exit_status = EXIT_WRONG_CALL;
    if (argc < 2) {
        print_overview(stderr);
        return false;
    }
    const bool help = !strcmp(argv[1], "help");
    char **words = argv + (help ? 2 : 1);
    parsed->command = parse_command(&words);
    if (answer_question(words, parsed->command, help)) {
        *exit_status = EXIT_SUCCESS;
        return false;
    }
    if (parsed->command == COMMANDS)
        return !strcmp(argv[1], "bench")
                   ? complain("bench needs `layer` or `network`; see `lacenet --help`")
                   : complain("there is no command \"%s\"; see `lacenet --help`", argv[1]);

    /* Each word adds at most one entry to a list, so there is always room for the final NULL. */
    word_list *const lists[] = {&parsed->operands, &parsed->overrides, &parsed->nodes};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        if (!(lists[i]->words = calloc(argc, sizeof(const char *)))) {
            *exit_status = EXIT_FAILURE;
            return complain("out of memory");
        }
    return parse_words(words, parsed);
}

void free_arguments(arguments *parsed) {
    free(parsed->operands.words);
    free(parsed->overrides.words);
    free(parsed->nodes.words);
}
