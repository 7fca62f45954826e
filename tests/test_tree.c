#include "support/testing.h"

#include "base/buffer.h"
#include "base/path.h"
#include "data/tree.h"

static lace_tree *load_text(const char *name, const char *text) {
    lace_tree *tree = NULL;
    assert_ok(lace_tree_load(scratch_text(name, text), false, &tree));
    return tree;
}

static void assert_parents(const lace_tree *tree, const char *expected) {
    char *json = NULL;
    assert_ok(lace_tree_parents_json(tree, &json));
    assert_string_equal(json, expected);
    lace_text_free(json);
}

static void a_tree_answers_as_it_grows(void **state) {
    (void)state;
    lace_tree *tree = NULL;
    assert_ok(lace_tree_create(NULL, &tree));
    assert_int_equal(lace_tree_leaf_count(tree, 0), 1);
    const int32_t parents[] = {0, 0, 1, 1, 3};
    for (int i = 0; i < LACE_COUNT_OF(parents); i++)
        assert_ok(lace_tree_add_child(tree, parents[i], "x", NULL));
    assert_int_equal(lace_tree_leaf_count(tree, 0), 3);
    assert_int_equal(lace_tree_height(tree, 1), 2);
    assert_int_equal(lace_tree_depth(tree, 5), 3);
    int32_t nodes[3] = {0};
    assert_int_equal(lace_tree_nodes_at_height(tree, 0, nodes, 2), 3);
    assert_memory_equal(nodes, ((int32_t[]){2, 4, 0}), sizeof nodes);
    assert_int_equal(lace_tree_children(tree, 1, nodes, 3), 2);
    assert_memory_equal(nodes, ((int32_t[]){3, 4, 0}), sizeof nodes);
    assert_int_equal(lace_tree_nodes_at_depth(tree, 1, NULL, 0), 2);
    assert_int_equal(lace_tree_nodes_at_depth(tree, 99, NULL, 0), 0);
    assert_int_equal(lace_tree_parent(tree, 6), -1);
    assert_fails(lace_tree_add_child(tree, 6, NULL, NULL), "no node 6");
    assert_parents(tree, "[3, 4, 5, -1, 3, 4]");
    lace_tree_free(tree);
}

static void a_million_nodes_and_a_deep_chain(void **state) {
    (void)state;
    enum { DEPTH = 100000, NODES = 1000000 };
    lace_buffer text = {0};
    for (int i = DEPTH; i > 0; i--) lace_buffer_print(&text, "n%d n%d\n", i - 1, i);
    lace_tree *tree = load_text("chain.txt", text.data);
    lace_buffer_free(&text);
    for (int32_t i = DEPTH + 1; i < NODES; i++)
        assert_ok(lace_tree_add_child(tree, i % DEPTH, NULL, NULL));
    assert_int_equal(lace_tree_height(tree, 0), DEPTH);
    assert_int_equal(lace_tree_leaf_count(tree, 0), NODES - DEPTH);
    int32_t total = 0;
    for (int32_t depth = 0; depth <= DEPTH; depth++)
        total += lace_tree_nodes_at_depth(tree, depth, NULL, 0);
    assert_int_equal(total, NODES);
    lace_tree_free(tree);
}

static void lists_read_alike_however_they_are_saved(void **state) {
    (void)state;
    static const char *const texts[] = {
        "animal cat\nanimal dog\nplant fern\nanimal cat\n",
        ("\xEF\xBB\xBFParent,Child\r\n\"animal, or beast\",cat\r\n\r\n# pets\r\n"
         "\"animal, or beast\",\"dog\"\r\nplant, fern"),
        "an animal\tcat\nan animal\tdog\n  plant   fern  # green\n",
        "animal -1\ncat 0\ndog 0\nplant -1\nfern 3\n"};
    for (int i = 0; i < LACE_COUNT_OF(texts); i++) {
        lace_tree *tree = load_text("list.txt", texts[i]);
        assert_string_equal(lace_tree_name(tree, 0), LACE_COMMON_ROOT);
        assert_string_equal(lace_tree_name(tree, 5), "fern");
        assert_parents(tree, "[4, 4, 5, -1, 3, 3]");
        lace_tree_free(tree);
    }
}

static void what_is_not_a_tree_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"r a\nb c\nc d\nd b\n", "b is under d is under c is under b"},
        {"a a\n", "a is under a"},
        {"a c\nb c\n", "line 2: \"c\" has a second parent, \"b\", after \"a\""},
        {"a b c\n", "line 1: expected two names"},
        {"a -1\nb 7\n", "parent 7"},
        {"a -1\nb x\n", "line 2"},
        {"# none\n", "no nodes"}};
    lace_tree *tree = NULL;
    for (int i = 0; i < LACE_COUNT_OF(cases); i++) {
        assert_fails(lace_tree_load(scratch_text("bad.txt", cases[i][0]), false, &tree),
                     cases[i][1]);
        assert_null(tree);
    }
    assert_ok(lace_tree_load(scratch_text("dag.txt", "a c\nb c\n"), true, &tree));
    assert_string_equal(lace_tree_name(tree, lace_tree_parent(tree, 2)), "a");
    lace_tree_free(tree);
}

static void folders_are_a_hierarchy_with_or_without_data(void **state) {
    (void)state;
    lace_tree *tree = NULL;
    assert_ok(lace_folder_make(scratch_path("f/a/x")));
    assert_ok(lace_folder_make(scratch_path("f/b")));
    for (int with_data = 0; with_data < 2; with_data++) {
        assert_ok(lace_tree_load(scratch_path("f"), false, &tree));
        assert_string_equal(lace_tree_name(tree, 2), "a/x");
        assert_parents(tree, "[3, 2, -1, 2]");
        lace_tree_free(tree);
        scratch_text("f/a/x/train/1.txt", "START\n");
        scratch_text("f/b/train/1.txt", "START\n");
    }
}

static void assert_json(json_t *value, const char *expected) {
    json_t *wanted = json_loads(expected, 0, NULL);
    assert_true(json_equal(value, wanted));
    json_decref(wanted);
    json_decref(value);
}

static void classes_come_first_and_bare_branches_go(void **state) {
    (void)state;
    lace_tree *tree =
        load_text("t.txt", "all plant\nplant fern\nall animal\nanimal cat\nanimal dog\ndog pug\n");
    lace_names classes = {0};
    for (const char *name = "pugcatdog"; *name; name += 3)
        assert_ok(lace_names_add(&classes, name, 3, NULL));
    json_t *parents = NULL, *names = NULL;
    assert_ok(lace_tree_arrange(tree, &classes, &parents, &names));
    assert_json(parents, "[5, 4, 5, -1, 3, 4]");
    assert_json(names, "[\"all\", \"animal\", \"dog\"]");
    assert_ok(lace_names_add(&classes, "emu", 3, NULL));
    assert_fails(lace_tree_arrange(tree, &classes, &parents, &names), "lacks the class \"emu\"");
    lace_names_free(&classes);
    lace_tree_free(tree);
}

static void published_hierarchies_load(void **state) {
    (void)state;
    lace_tree *tree = NULL;
    assert_ok(lace_tree_load(shared_path("data/hierarchy/9k.tree"), false, &tree));
    assert_int_equal(lace_tree_node_count(tree), 1 + 9418);
    assert_int_equal(lace_tree_children(tree, 0, NULL, 0), 4);
    assert_int_equal(lace_tree_leaf_count(tree, 0), 7573);
    lace_tree_free(tree);
    const char *wordnet = shared_path("data/hierarchy/imagenet1k_is_a.txt");
    assert_fails(lace_tree_load(wordnet, false, &tree), "second parent");
    assert_ok(lace_tree_load(wordnet, true, &tree));
    assert_int_equal(lace_tree_node_count(tree), 1860);
    lace_tree_free(tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_answers_as_it_grows),
        cmocka_unit_test(a_million_nodes_and_a_deep_chain),
        cmocka_unit_test(lists_read_alike_however_they_are_saved),
        cmocka_unit_test(what_is_not_a_tree_is_refused),
        cmocka_unit_test(folders_are_a_hierarchy_with_or_without_data),
        cmocka_unit_test(classes_come_first_and_bare_branches_go),
        cmocka_unit_test(published_hierarchies_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
