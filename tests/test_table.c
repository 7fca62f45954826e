/* Delimited text as people save it. */
#include "datasets/open.h"
#include "support/samples.h"

#include <stdio.h>

static const char by_name[] = "{\"encoder\": \"table\", \"variables\": [\"pt\", \"hit[0]\", "
                              "\"hit[1]\"], \"aliases\": {\"pt\": \"p_T\"}}";
static const float events[2][3] = {{1.5F, -0.25F, 3}, {40, 0.5F, 6.125F}};

static void count_warning(void *context, const char *message) {
    (void)message;
    ++*(int *)context;
}

static lace_status open_file(const char *path, const char *input, lace_open_options options,
                             lace_source **source) {
    json_t *parsed = NULL;
    if (input) assert_ok(lace_json_parse(input, strlen(input), &parsed));
    options.input = parsed;
    const lace_status status = lace_source_open(path, &options, source);
    json_decref(parsed);
    return status;
}

static lace_source *open_text(const char *text, const char *input, lace_open_options options) {
    lace_source *source = NULL;
    if (open_file(scratch_text("t.csv", text), input, options, &source) != LACE_OK)
        fail_msg("%s\nin:\n%s", lace_last_error(), text);
    return source;
}

static lace_raw event_at(const lace_source *source, int64_t index) {
    lace_raw raw;
    assert_ok(source->get(source, index, NULL, &raw));
    return raw;
}

/* Frees the source. */
static void assert_holds_the_events(lace_source *source) {
    assert_int_equal(source->count, 2);
    for (int i = 0; i < 2; i++) {
        const lace_event event = event_at(source, i).event;
        assert_int_equal(event.value_count, 3);
        assert_memory_equal(event.values, events[i], sizeof events[i]);
    }
    lace_source_free(source);
}

static void untidy_tables_give_the_same_events(void **state) {
    (void)state;
    static const char *const texts[] = {
        "1.5,-0.25,3\n40,0.5,6.125",
        "pt,hit[0],hit[1]\n1.5,-0.25,3\n40,0.5,6.125\n",
        "\xEF\xBB\xBFpt,hit[0],hit[1]\r\n1.5,-0.25,3\r\n\r\n,,\r\n40,0.5,6.125\r\n",
        "pt;hit[0];hit[1]\r1,5;-0,25;3\r4e1;,5;6,125\r",
        "1,5 -0,25 3\n40 0,5 6,125\n",
        "pt\thit[0]\thit[1]\t\n1.5\t-0.25\t3\t\n40\t0.5\t6.125\t\n",
        "  1.5   -0.25\t 3 \n 40    0.5   6.125\n",
        "pt | hit[0] | hit[1]\n1.5 | \xE2\x88\x92.25 | 3\xC2\xA0\n+40 | 0.5 | 6.125\n",
        "\"pt\",\"hit[0]\",\"hit[1]\"\n\"1,5\",\"-0,25\",\"3\"\n\"40\",\"0,5\",\"6,125\"\n",
        "sep=;\npt;hit[0];hit[1]\n1.5;-0.25;3\n40;0.5;6.125\n",
        "Run 7, of May,,\nby \"Ana\n\npt,hit[0],hit[1]\n1.5,-0.25,3\n# cut\n40,0.5,6.125\n",
        "Events of run 7\n1.5,-0.25,3\n40,0.5,6.125\n",
        "# hit[1],pt,hit[0]\n3,1.5,-0.25\n6.125,40,0.5\n",
        ",HIT_1,note,p_T,hit0\n0,3,\"a, \"\"b\"\"\nc\",1.5,-0.25\n1,6.125,,40,0.5\n",
        "pt [GeV],hit[0] (cm),hit[1]\n1.5,-0.25,3\n40,0.5,6.125\n",
        "# pt [GeV] hit[0] [cm] hit[1]\n1.5 -0.25 3\n40 0.5 6.125\n",
        "hit,hit,pt\ncm,1,GeV/c\n-0.25,3,1.5\nhit,hit,pt\ncm,1,GeV/c\n0.5,6.125,40\n",
        "pt,hit[0],hit[1]\n-,[-],\n1.5,-0.25,3\n40,0.5,6.125\n",
        "pt,hit[0],hit[1]\nfurlongs,,knots\n1.5,-0.25,3\n40,0.5,6.125\n",
        "pt,hit[0],hit[1]\n#9,9,9\n1.5,-0.25,3\n# 9,9,9\n40,0.5,6.125\n",
        "tag,pt,hit[0],hit[1]\n#1,1.5,-0.25,3\n# a note, of, four, cells\n#ff,40,0.5,6.125\n",
        "tag,pt,hit[0],hit[1]\n#,1.5,-0.25,3\nb,40,0.5,6.125\n",
        "room,pt,hit[0],hit[1]\nhall 1000000 a,1.5,-0.25,3\nhall 20000000000 b,40,0.5,6.125\n",
        ",0,1,2\n0,1.5,-0.25,3\n1,40,0.5,6.125\n",
        "pt,hit,hit\n1.5,-0.25,3\npt,hit,hit\n40,0.5,6.125\n",
    };
    for (int i = 0; i < LACE_COUNT_OF(texts); i++) {
        int warnings = 0;
        const lace_open_options options = {.warnings = {count_warning, &warnings}};
        assert_holds_the_events(open_text(texts[i], by_name, options));
        assert_int_equal(warnings, 0);
    }
}

static void utf16_is_read_in_either_order(void **state) {
    (void)state;
    static const char text[] = "pt\thit[0]\thit[1]\r\n1.5\t-0.25\t3\r\n40\t0.5\t6.125\r\n";
    for (int big = 0; big < 2; big++) {
        uint8_t bytes[2 * sizeof text] = {big ? 0xFE : 0xFF, big ? 0xFF : 0xFE};
        for (size_t i = 0; text[i]; i++) bytes[2 + 2 * i + big] = (uint8_t)text[i];
        lace_source *source = NULL;
        const char *path = scratch_file("unicode.txt", bytes, sizeof bytes);
        assert_fails(open_file(path, by_name, (lace_open_options){0}, &source), "--encoding");
        assert_ok(open_file(path, by_name, (lace_open_options){.run.encoding = "utf-16"}, &source));
        assert_holds_the_events(source);
    }
}

static float first_value(const char *text, lace_open_options options) {
    lace_source *source = open_text(text, NULL, options);
    const float value = event_at(source, 0).event.values[0];
    lace_source_free(source);
    return value;
}

static void marks_that_could_be_between_thousands_are_asked_about(void **state) {
    (void)state;
    static const struct {
        const char *text, *decimal;
        float first;
    } cases[] = {
        {"a;b\n1,050;1\n950;2\n", "point", 1050},
        {"a;b\n1,050;1\n950;2\n", "comma", 1.05F},
        {"a,b\n\"1,050\",1\n950,2\n", "point", 1050},
        {"a;b\n1.050;1\n950;2\n", "comma", 1050},
        {"a\tb\n-1,234,567.5\t1\n", "point", -1234567.5F},
        {"a;b\n1.234,5;1\n", "comma", 1234.5F},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_source *source = NULL;
        assert_fails(
            open_file(scratch_text("t.csv", cases[i].text), NULL, (lace_open_options){0}, &source),
            "--decimal");
        assert_near(
            first_value(cases[i].text, (lace_open_options){.run.decimal = cases[i].decimal}),
            cases[i].first, 0);
    }
    assert_near(first_value("a;b\n1,050;0,5\n950;2\n", (lace_open_options){0}), 1.05F, 0);
    assert_near(first_value("a;b\n1.050;255\n9.500;128\n", (lace_open_options){0}), 1.05F, 0);
}

static void a_header_may_be_numbers(void **state) {
    (void)state;
    static const char fractions[] =
        "0.5,0.1,0.3\n0.2,0.9,0.1\n0.4,0.3,0.8\n0.7,0.2,0.6\n0.1,0.5,0.2\n",
                      whole[] = "5,1,3\n2,9,1\n4,3,8\n7,2,6\n1,5,2\n";
    enum { DOUBTFUL, HEADER = 5, EVENT };
    static const struct {
        const char *first, *rest;
        int rows;
    } cases[] = {
        {"0,1,2", fractions, HEADER},     {"450,550,650", fractions, HEADER},
        {"450,550,label", whole, HEADER}, {"total,2019,2020", whole, HEADER},
        {"0,1,2", whole, DOUBTFUL},       {"450,550,650", whole, DOUBTFUL},
        {"1,4,6", whole, EVENT},          {"0.1,0.2,0.3", fractions, EVENT},
        {"900,-900,900", whole, EVENT},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "%s\n%s", cases[i].first, cases[i].rest);
        lace_source *source = NULL;
        const lace_status status =
            open_file(scratch_text("t.csv", text), NULL, (lace_open_options){0}, &source);
        if (cases[i].rows == DOUBTFUL) assert_fails(status, "--header");
        assert_int_equal(source ? source->count : DOUBTFUL, cases[i].rows);
        lace_source_free(source);
        for (int yes = 0; yes < 2 && cases[i].rows == DOUBTFUL; yes++) {
            source = open_text(text, NULL, (lace_open_options){.run.header = yes ? "yes" : "no"});
            assert_int_equal(source->count, yes ? HEADER : EVENT);
            lace_source_free(source);
        }
    }
}

static void an_exact_name_beats_an_alias(void **state) {
    (void)state;
    static const char input[] =
        "{\"variables\": [\"a+b\", \"sum\"], \"aliases\": {\"a+b\": \"sum\"}}";
    lace_source *source = NULL;
    assert_fails(
        open_file(scratch_text("t.csv", "sum,c\n1,2\n"), input, (lace_open_options){0}, &source),
        "no column for the variable \"a+b\"");
    assert_fails(open_file(scratch_text("t.csv", "e,c\n1,2\n"), "{\"variables\": [\"E\", \"e\"]}",
                           (lace_open_options){0}, &source),
                 "no column for the variable \"E\"");
    assert_fails(open_file(scratch_text("t.csv", "E,c\nMeV,m\n1,2\n"),
                           "{\"variables\": [\"E [GeV]\", \"c\"]}", (lace_open_options){0},
                           &source),
                 "not in the unit");
    assert_holds_the_events(open_text("a,b,c,d\n9,3,1.5,-0.25\n9,6.125,40,0.5\n", by_name,
                                      (lace_open_options){.run.columns = ",hit[1], pt,hit[0]"}));
}

static void faults_are_named_with_their_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"pt,hit[0],hit[1]\n1,2,3\n\n4,x,6\n", "line 4: column 2 (hit[0]): \"x\" is not"},
        {"pt,hit[0],hit[1]\n1,,3\n", "line 2: column 2 (hit[0]): the cell is empty"},
        {"pt,hit[0],hit[1]\nNA,NA,NA\n1,2,3\n", "line 2"},
        {"1,2,3\n#N/A,2,3\n", "line 2"},
        {"1,2,3\n1,2,3\n4,5\n", "line 3: 2 cell(s)"},
        {"1,2\n1,2,3\n4,5,6\n", "line 1: 2 cell(s)"},
        {"pt,hit[0],hit[1]\n1,2,3\n1,2,3\n4,5,6,7\n", "line 4: 4 cell(s)"},
        {"1,2,1e39\n", "too large"},
        {"1,5;2;3\n1.234;2;3\n", "one decimal mark"},
        {"NA,NA,NA\n1,2,3\n", "line 1"},
        {"1,x,3\n4,5,6\n", "line 1: column 2"},
        {"a,b,c\n1,2,3\n", "--columns renames"},
        {"n,pt,hit[0],hit[1]\nu,1,2,3\n#u,1,2,3\n",
         "line 3: \"#u\" could begin a row or a comment"},
        {"pt,hit[0],hit[1],label\r\n1,2,3,a\r\n1,2,3,th\xE9\r\n",
         "t.csv: line 3: the text is not UTF-8"},
        {"pt,hit[0],eta\n1,2,3\n", "no column for the variable \"hit[1]\""},
        {"pt,hit[0],pt,hit[1]\n1,2,3,4\n", "both called \"pt\""},
        {"1,2,3,4\n", "takes 3 variables, but the table has 4"},
        {"pt,hit[0],hit[1],label\n1,2,3,0.5\n", "a label is"},
        {"pt,hit[0],hit[1]\n", "no events"},
    };
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        lace_source *source = NULL;
        assert_fails(
            open_file(scratch_text("t.csv", cases[i][0]), by_name, (lace_open_options){0}, &source),
            cases[i][1]);
    }
}

static void nan_is_refused_where_it_would_be_computed_on(void **state) {
    (void)state;
    lace_source *source = open_text("1,nan,3\n", by_name, (lace_open_options){0});
    lace_source_free(source);
    assert_fails(
        open_file(scratch_path("t.csv"), by_name, (lace_open_options){.training = true}, &source),
        "line 1: column 2: the value is NaN");
    json_t *network = json_object();
    assert_fails(open_file(scratch_path("t.csv"), by_name,
                           (lace_open_options){.network = network, .whole = true}, &source),
                 "line 1: column 2: the value is NaN");
    json_decref(network);
}

static void labels_and_weights_are_found_by_their_usual_names(void **state) {
    (void)state;
    lace_source *source = open_text("Weight,a,Label,b\n2,1,10,1\n-0.5,1,9.0,1\n1,1,-1,1\n1,1,,1\n",
                                    NULL, (lace_open_options){0});
    assert_int_equal(source->classes.count, 3);
    assert_string_equal(source->classes.items[0], "-1");
    assert_string_equal(source->classes.items[1], "9");
    const int32_t labels[] = {2, 1, 0, -1};
    for (int i = 0; i < 4; i++) assert_int_equal(event_at(source, i).label, labels[i]);
    assert_true(source->weighted && event_at(source, 1).weight == -0.5F);
    assert_int_equal(event_at(source, 0).event.value_count, 2);
    lace_source_free(source);
}

static void columns_are_chosen_by_name_or_number(void **state) {
    (void)state;
    lace_source *source =
        open_text("e\xE9,1.5,-0.25,3\nmu,40,0.5,6.125\n", NULL,
                  (lace_open_options){.run = {.label_column = "1", .encoding = "cp1252"}});
    assert_string_equal(source->classes.items[0], "e\xC3\xA9");
    assert_holds_the_events(source);

    source = open_text("p[0],a,b,c,p[1],E\n7,1.5,-0.25,3,8,9\n0,40,0.5,6.125,0,0\n", NULL,
                       (lace_open_options){.run.target_columns = "E, p"});
    assert_int_equal(source->labelling, LACE_TARGETS_PER_SAMPLE);
    assert_memory_equal(event_at(source, 0).event.targets, ((float[]){9, 7, 8}), 3 * sizeof(float));
    assert_holds_the_events(source);

    assert_fails(open_file(scratch_path("t.csv"), NULL,
                           (lace_open_options){.run.weight_column = "w"}, &source),
                 "no column \"w\" for the weight");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untidy_tables_give_the_same_events),
        cmocka_unit_test(utf16_is_read_in_either_order),
        cmocka_unit_test(marks_that_could_be_between_thousands_are_asked_about),
        cmocka_unit_test(a_header_may_be_numbers),
        cmocka_unit_test(an_exact_name_beats_an_alias),
        cmocka_unit_test(faults_are_named_with_their_line),
        cmocka_unit_test(nan_is_refused_where_it_would_be_computed_on),
        cmocka_unit_test(labels_and_weights_are_found_by_their_usual_names),
        cmocka_unit_test(columns_are_chosen_by_name_or_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
