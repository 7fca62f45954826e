/* A parent always comes before its children, so one pass in either direction replaces recursion. */
#include "data/tree.h"

#include "base/buffer.h"
#include "base/fork.h"

#include <stdatomic.h>
#include <string.h>

enum { NONE = -1 };

/* Nodes are threaded on three lists: by their parent, their depth and their height. */
typedef enum grouping { BY_PARENT, BY_DEPTH, BY_HEIGHT, GROUPINGS } grouping;

typedef struct tree_node {
    char *name;
    int32_t parent, depth;
    /* The rest is worked out when it is first asked for, so that adding a node takes constant time.
     * Node k holds the head of the lists for parent k, depth k and height k. */
    int32_t height, leaf_count;
    int32_t head[GROUPINGS], next[GROUPINGS];
} tree_node;

struct lace_tree {
    tree_node *nodes;
    int32_t count;
    int64_t capacity;
    atomic_bool surveyed;
    lace_claim surveying;
};

static bool has_node(const lace_tree *tree, int32_t node) {
    return tree && node >= 0 && node < tree->count;
}

static lace_status add_node(lace_tree *tree, int32_t parent, const char *name, size_t length) {
    if (tree->count == INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a tree holds at most %d nodes", INT32_MAX);
    LACE_RESERVE(tree->nodes, tree->capacity, tree->count + 1);
    tree_node node = {.parent = parent, .depth = parent < 0 ? 0 : tree->nodes[parent].depth + 1};
    if (name) {
        node.name = lace_copy_text(name, length);
        if (!node.name) return LACE_ERROR_MEMORY;
    }
    tree->nodes[tree->count++] = node;
    tree->surveyed = false;
    return LACE_OK;
}

lace_status lace_tree_create(const char *root_name, lace_tree **tree) {
    if (!tree) return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_tree_create: `tree` is NULL");
    LACE_NEW(*tree, 1);
    const lace_status status = add_node(*tree, NONE, root_name, root_name ? strlen(root_name) : 0);
    if (status != LACE_OK) {
        lace_tree_free(*tree);
        *tree = NULL;
    }
    return status;
}

lace_status lace_tree_add_child(lace_tree *tree, int32_t parent, const char *name, int32_t *child) {
    if (!has_node(tree, parent))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the tree has no node %d to be a parent", parent);
    LACE_TRY(add_node(tree, parent, name, name ? strlen(name) : 0));
    if (child) *child = tree->count - 1;
    return LACE_OK;
}

void lace_tree_free(lace_tree *tree) {
    if (!tree) return;
    for (int32_t i = 0; i < tree->count; i++) lace_free(tree->nodes[i].name);
    lace_free(tree->nodes);
    lace_free(tree);
}

static void push_front(tree_node *nodes, grouping by, int32_t group, int32_t node) {
    nodes[node].next[by] = nodes[group].head[by];
    nodes[group].head[by] = node;
}

static void survey(tree_node *nodes, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        nodes[i].height = nodes[i].leaf_count = 0;
        for (int by = 0; by < GROUPINGS; by++) nodes[i].head[by] = NONE;
    }
    for (int32_t i = count - 1; i >= 0; i--) {
        tree_node *node = &nodes[i];
        if (node->height == 0) node->leaf_count = 1;
        push_front(nodes, BY_DEPTH, node->depth, i);
        push_front(nodes, BY_HEIGHT, node->height, i);
        if (node->parent == NONE) continue;
        push_front(nodes, BY_PARENT, node->parent, i);
        tree_node *parent = &nodes[node->parent];
        parent->height = LACE_MAX(parent->height, node->height + 1);
        parent->leaf_count += node->leaf_count;
    }
}

/* Several threads may ask about one tree at once. */
static const tree_node *surveyed_nodes(const lace_tree *tree) {
    if (!tree->surveyed) {
        lace_tree *shared = (lace_tree *)tree;
        /* A survey that a fork cut off is simply done again. */
        const bool claimed = lace_claim_await(&shared->surveying, "tree") == LACE_OK;
        if (!tree->surveyed) survey(shared->nodes, tree->count);
        shared->surveyed = true;
        if (claimed) (void)lace_claim_give(&shared->surveying, LACE_OK);
    }
    return tree->nodes;
}

int32_t lace_tree_node_count(const lace_tree *tree) { return tree ? tree->count : NONE; }

const char *lace_tree_name(const lace_tree *tree, int32_t node) {
    return has_node(tree, node) ? tree->nodes[node].name : NULL;
}

int32_t lace_tree_parent(const lace_tree *tree, int32_t node) {
    return has_node(tree, node) ? tree->nodes[node].parent : NONE;
}

int32_t lace_tree_depth(const lace_tree *tree, int32_t node) {
    return has_node(tree, node) ? tree->nodes[node].depth : NONE;
}

int32_t lace_tree_height(const lace_tree *tree, int32_t node) {
    return has_node(tree, node) ? surveyed_nodes(tree)[node].height : NONE;
}

int32_t lace_tree_leaf_count(const lace_tree *tree, int32_t node) {
    return has_node(tree, node) ? surveyed_nodes(tree)[node].leaf_count : NONE;
}

static int32_t list_group(const lace_tree *tree, grouping by, int32_t group, int32_t *members,
                          int32_t capacity) {
    if (!has_node(tree, group)) return 0;
    const tree_node *nodes = surveyed_nodes(tree);
    int32_t count = 0;
    for (int32_t i = nodes[group].head[by]; i != NONE; i = nodes[i].next[by], count++)
        if (members && count < capacity) members[count] = i;
    return count;
}

int32_t lace_tree_children(const lace_tree *tree, int32_t node, int32_t *nodes, int32_t capacity) {
    return has_node(tree, node) ? list_group(tree, BY_PARENT, node, nodes, capacity) : NONE;
}

int32_t lace_tree_nodes_at_depth(const lace_tree *tree, int32_t depth, int32_t *nodes,
                                 int32_t capacity) {
    return list_group(tree, BY_DEPTH, depth, nodes, capacity);
}

int32_t lace_tree_nodes_at_height(const lace_tree *tree, int32_t height, int32_t *nodes,
                                  int32_t capacity) {
    return list_group(tree, BY_HEIGHT, height, nodes, capacity);
}

lace_status lace_tree_parents_json(const lace_tree *tree, char **json) {
    if (!tree || !json)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_tree_parents_json: an argument is NULL");
    const tree_node *nodes = surveyed_nodes(tree);
    int32_t *number = NULL;
    LACE_NEW(number, 2 * (int64_t)tree->count);
    int32_t *node_of = number + tree->count;
    int32_t next_leaf = 0, next_inner = nodes[0].leaf_count;
    for (int32_t i = 0; i < tree->count; i++) {
        number[i] = nodes[i].height == 0 ? next_leaf++ : next_inner++;
        node_of[number[i]] = i;
    }
    lace_buffer text = {0};
    for (int32_t i = 0; i < tree->count; i++) {
        const int32_t parent = nodes[node_of[i]].parent;
        lace_buffer_print(&text, "%s%d", i ? ", " : "[", parent == NONE ? NONE : number[parent]);
    }
    lace_buffer_print(&text, "]");
    lace_free(number);
    const lace_status status = text.status;
    if (status != LACE_OK) lace_buffer_free(&text);
    *json = text.data;
    return status;
}

/* Node k + 1 has the name at position k of `seen`. */
static lace_status add_path(lace_tree *tree, lace_names *seen, const char *path) {
    int32_t parent = 0;
    for (const char *end = strchrnul(path, '/');; end = strchrnul(end + 1, '/')) {
        int32_t position = 0;
        LACE_TRY(lace_names_add(seen, path, (size_t)(end - path), &position));
        if (position + 1 == tree->count)
            LACE_TRY(add_node(tree, parent, path, (size_t)(end - path)));
        parent = position + 1;
        if (!*end) return LACE_OK;
    }
}

lace_status lace_tree_of_paths(const lace_names *paths, lace_tree **tree) {
    LACE_TRY(lace_tree_create(LACE_COMMON_ROOT, tree));
    lace_names seen = {0};
    lace_status status = LACE_OK;
    for (int32_t i = 0; i < paths->count && status == LACE_OK; i++)
        status = add_path(*tree, &seen, paths->items[i]);
    lace_names_free(&seen);
    if (status != LACE_OK) {
        lace_tree_free(*tree);
        *tree = NULL;
    }
    return status;
}
