/* A calling program whose locale has a decimal comma reads and writes the same files. */
#include "support/samples.h"

#include "base/file.h"
#include "lacenet/lacenet.h"

#include <locale.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Few machines have it installed, so it is compiled from its source. */
static void use_german(void) {
    char *command[] = {
        "localedef", "-i", "de_DE", "-f", "ISO-8859-1", (char *)scratch_path("comma"), NULL};
    pid_t child = 0;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0)
        waitpid(child, NULL, 0);
    setenv("LOCPATH", scratch_path(""), 1);
    if (!setlocale(LC_ALL, "comma")) {
        print_message("skipped: localedef cannot make a German locale\n");
        skip();
    }
    assert_string_equal(localeconv()->decimal_point, ",");
}

static void append_file(lace_buffer *all, const char *name) {
    lace_buffer contents = {0};
    assert_ok(lace_file_read(scratch_path(name), &contents));
    lace_buffer_append(all, contents.data, (size_t)contents.size);
    lace_buffer_free(&contents);
}

/* Trains from a booking string on a table, and goes by way of XML and JSON to predictions. */
static lace_buffer everything_written(void) {
    const char *table = scratch_text("events.csv", "a,b,label\n1.5,2.5e-1,x\n-1.25,0.5,y\n");
    const char *model = scratch_path("run/model.safetensors"), *xml = scratch_path("a.xml");
    const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, .threads = 1};
    const lace_run_options run = {sizeof run, &compute, (const char *[]){"train.eps=1.5e-7", NULL},
                                  .overwrite = true};
    const lace_train_options train = {
        sizeof train,
        "Layout=LINEAR:ValidationSize=0:TrainingStrategy=LearningRate=2.5e-2,MaxEpochs=2", table,
        .out = scratch_path("run"), .overwrite = true};
    const lace_predict_options predict = {sizeof predict, xml, table, scratch_path("a.csv")};
    assert_ok(lace_run_train(&run, &train, NULL));
    assert_ok(lace_run_convert(&(lace_run_options){sizeof run, .overwrite = true}, model, xml, NULL,
                               NULL));
    assert_ok(lace_run_convert(&(lace_run_options){sizeof run, .overwrite = true}, xml,
                               scratch_path("a.json"), NULL, NULL));
    assert_ok(lace_run_predict(&run, &predict, NULL));

    lace_buffer all = {0};
    append_file(&all, "a.xml");
    append_file(&all, "a.json");
    append_file(&all, "a.csv");
    char *cloud = NULL;
    assert_ok(
        lace_run_info(NULL, scratch_text("a.obj", "v 1.5e0 -0.25 1.2345678901234567\n"), &cloud));
    lace_buffer_print(&all, "%s", cloud);
    lace_text_free(cloud);
    return all;
}

static void a_decimal_comma_changes_nothing(void **state) {
    (void)state;
    use_german();
    lace_buffer german = everything_written(), metrics = {0};
    append_file(&metrics, "run/metrics.csv");
    assert_non_null(strstr(metrics.data, ",0.025,"));
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
    lace_buffer plain = everything_written();
    assert_string_equal(german.data, plain.data);
    assert_non_null(strstr(plain.data, "-0.25"));
    lace_buffer_free(&german);
    lace_buffer_free(&metrics);
    lace_buffer_free(&plain);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_decimal_comma_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
