/* Class hierarchies. Nodes are numbered from 0 in the order they were added. */
#ifndef LACENET_TREE_H
#define LACENET_TREE_H

#include "lacenet/status.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lace_tree lace_tree;

/* Makes a tree of one node, the root. Names may be NULL. */
LACE_API lace_status lace_tree_create(const char *root_name, lace_tree **tree);
LACE_API lace_status lace_tree_add_child(lace_tree *tree, int32_t parent, const char *name,
                                         int32_t *child);
/* Reads nested class folders, a "parent child" list or darknet's .tree. Several roots get a
 * common one. A second parent is an error unless `keep_first_parent` is set. */
LACE_API lace_status lace_tree_load(const char *path, bool keep_first_parent, lace_tree **tree);
LACE_API void lace_tree_free(lace_tree *tree);

/* These give -1 (or NULL) for a node that the tree lacks. */
LACE_API int32_t lace_tree_node_count(const lace_tree *tree);
LACE_API const char *lace_tree_name(const lace_tree *tree, int32_t node);
LACE_API int32_t lace_tree_parent(const lace_tree *tree, int32_t node);
LACE_API int32_t lace_tree_depth(const lace_tree *tree, int32_t node);
LACE_API int32_t lace_tree_height(const lace_tree *tree, int32_t node);
LACE_API int32_t lace_tree_leaf_count(const lace_tree *tree, int32_t node);

/* These write up to `capacity` node numbers, in rising order, and return how many there are. */
LACE_API int32_t lace_tree_children(const lace_tree *tree, int32_t node, int32_t *nodes,
                                    int32_t capacity);
LACE_API int32_t lace_tree_nodes_at_depth(const lace_tree *tree, int32_t depth, int32_t *nodes,
                                          int32_t capacity);
LACE_API int32_t lace_tree_nodes_at_height(const lace_tree *tree, int32_t height, int32_t *nodes,
                                           int32_t capacity);

/* The tree as the "parents" of a tree_linear layer, in JSON: leaves first, in the order they were
 * added, then the other nodes. Release it with lace_text_free. */
LACE_API lace_status lace_tree_parents_json(const lace_tree *tree, char **json);

#ifdef __cplusplus
}
#endif
#endif
