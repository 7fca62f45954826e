/* The hierarchy above a network's classes, numbered as a tree_linear layer's "parents". */
#ifndef LACE_DATASETS_CLASS_TREE_H
#define LACE_DATASETS_CLASS_TREE_H

#include "datasets/dataset.h"

/* Start from {0}, and free it whatever the result. With no hierarchy it stays empty. */
typedef struct lace_class_tree {
    int32_t nodes, leaves;
    int32_t depth; /* of the deepest leaf; the root's is 0 */
    const lace_names *classes;
    json_t *inner_names; /* of the nodes after the leaves; may be NULL */
    int32_t *parents, *depths;
    int32_t *upward; /* the nodes, each before its parent */
    double *mass;    /* each node's probability, set by lace_class_tree_weigh */
} lace_class_tree;

/* Numbers the classes and their ancestors in the run's hierarchy, or else the source's. Both
 * results are NULL if there is neither. */
lace_status lace_hierarchy_number(const lace_run_options *run, const lace_source *source,
                                  const lace_names *classes, json_t **parents,
                                  json_t **inner_names);

/* Takes the run's hierarchy, else the model's, else the data's. */
lace_status lace_class_tree_open(const lace_run_options *run, const lace_dataset *dataset,
                                 lace_class_tree *tree);
void lace_class_tree_free(lace_class_tree *tree);

/* "" for a node without a name. */
const char *lace_class_tree_name(const lace_class_tree *tree, int32_t node);
/* By name, or else by number; -1 if there is none. */
int32_t lace_class_tree_find(const lace_class_tree *tree, const char *name);

/* Sums the classes' probabilities up the tree, for the two functions below. */
void lace_class_tree_weigh(lace_class_tree *tree, const float *probabilities);
/* The deepest node that is at least so probable; the root if none is. */
int32_t lace_class_tree_specific(const lace_class_tree *tree, double confidence);
/* Writes the most probable node at each depth from 0; a leaf also stands at the depths below it.
 * `best` has room for `depth + 1` nodes, twice. */
void lace_class_tree_best(const lace_class_tree *tree, int32_t *best);

#endif
