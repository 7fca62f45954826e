/* What the library does with class hierarchies, beyond lacenet/tree.h. */
#ifndef LACE_DATA_TREE_H
#define LACE_DATA_TREE_H

#include "base/fields.h"
#include "base/names.h"
#include "lacenet/tree.h"

/* The name of the root that several roots, or folders, are given in common. */
#define LACE_COMMON_ROOT "(all)"

/* Makes the hierarchy of names such as "Greek/alpha": a node for each, and for each part that
 * leads up to a slash, such as "Greek". */
lace_status lace_tree_of_paths(const lace_names *paths, lace_tree **tree);

/* Numbers a tree as tree_linear wants it: class i is node i, the inner nodes follow from the root
 * on, and branches without a class are left out. A class that has classes below it becomes a leaf
 * under an inner node of its name; one that the tree lacks is an error.
 * Gives new arrays: every node's parent, and the names of the inner nodes. */
lace_status lace_tree_arrange(const lace_tree *tree, const lace_names *classes, json_t **parents,
                              json_t **inner_names);

#endif
