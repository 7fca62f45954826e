/* Class hierarchies in files: "parent child" lists, darknet's .tree, and nested folders. */
#ifndef LACE_DATASETS_HIERARCHY_H
#define LACE_DATASETS_HIERARCHY_H

#include "lacenet/run.h"
#include "lacenet/tree.h"

/* As lace_tree_load, with the run's `encoding` and `keep_first_parent`. */
lace_status lace_hierarchy_load(const char *path, const lace_run_options *run, lace_tree **tree);

#endif
