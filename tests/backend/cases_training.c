/* Class trees, losses and the optimisers. */
#include "cases.h"

#include "backend/lovasz.h"

static const int32_t *input_ints(trial *t, const int32_t *host, int64_t count) {
    return input_bytes(t, host, (size_t)count * sizeof *host);
}

/* The root is the last node, and every inner node gets a leaf. */
static int32_t *draw_parents(trial *t, int32_t leaves, int32_t nodes) {
    const bool chain = one_in(t, 3);
    int32_t *parents = host_array(t, nodes, sizeof *parents);
    for (int32_t node = 0; node < nodes - 1; node++) {
        if (node >= leaves)
            parents[node] = chain ? node + 1 : draw_int(t, node + 1, nodes - 1);
        else
            parents[node] = node < nodes - leaves ? leaves + node : draw_int(t, leaves, nodes - 1);
    }
    parents[nodes - 1] = -1;
    return parents;
}

/* Lists the nodes by a key below `keys`, leaving out those with -1. `first` is [keys + 1]. */
static int32_t *group_nodes(trial *t, const int32_t *key, int32_t nodes, int32_t keys,
                            int32_t **first) {
    int32_t *listed = host_array(t, nodes, sizeof *listed);
    int32_t *filled = host_array(t, keys, sizeof *filled);
    *first = host_array(t, keys + 1, sizeof **first);
    for (int32_t node = 0; node < nodes; node++)
        if (key[node] >= 0) (*first)[key[node] + 1]++;
    for (int32_t k = 0; k < keys; k++) (*first)[k + 1] += (*first)[k];
    for (int32_t node = 0; node < nodes; node++)
        if (key[node] >= 0) listed[(*first)[key[node]] + filled[key[node]]++] = node;
    return listed;
}

static lace_tree_levels draw_tree(trial *t, int32_t most_leaves) {
    enum { MOST_INNER = 1500 };
    lace_tree_levels tree = {.leaves = 1 + draw_rows(t, most_leaves)};
    tree.nodes =
        tree.leaves + (one_in(t, 5) ? 1 : draw_int(t, 1, LACE_MIN(MOST_INNER, tree.leaves)));
    const int32_t *parents = draw_parents(t, tree.leaves, tree.nodes);
    int32_t *depth = host_array(t, tree.nodes, sizeof *depth);
    for (int32_t node = tree.nodes - 2; node >= 0; node--) {
        depth[node] = depth[parents[node]] + 1;
        tree.levels = LACE_MAX(tree.levels, depth[node] + 1);
    }
    int32_t *level_first, *child_first;
    const int32_t *by_depth = group_nodes(t, depth, tree.nodes, tree.levels, &level_first);
    const int32_t *children = group_nodes(t, parents, tree.nodes, tree.nodes, &child_first);
    tree.parents = input_ints(t, parents, tree.nodes);
    tree.by_depth = input_ints(t, by_depth, tree.nodes);
    tree.level_first = input_ints(t, level_first, tree.levels + 1);
    tree.child_first = input_ints(t, child_first, tree.nodes + 1);
    tree.children = input_ints(t, children, tree.nodes - 1);
    return tree;
}

void case_tree(trial *t) {
    const int32_t width = draw_channels(t, 130);
    const lace_tree_levels tree = draw_tree(t, 200000 / (width + 4));
    const int64_t node_values = (int64_t)tree.nodes * width;
    const int64_t leaf_values = (int64_t)tree.leaves * width;
    describe(t, " nodes=%d leaves=%d levels=%d width=%d", tree.nodes, tree.leaves, tree.levels,
             width);
    const float *offsets = draw_floats(t, "x", node_values, -1.0, 1.0);
    float *weights = output_floats(t, leaf_values);
    KERNEL(t, tree_down, &tree, width, offsets, weights);
    record_floats(t, "y", weights, leaf_values, sum_of(tree.levels));

    const float *leaf_gradients = draw_floats(t, "dy", leaf_values, -1.0, 1.0);
    float *node_gradients = output_floats(t, node_values);
    record_floats(t, "dy", leaf_gradients, leaf_values, EXACT);
    KERNEL(t, tree_up, &tree, width, leaf_gradients, node_gradients);
    record_floats(t, "dx", node_gradients, node_values, sum_of(tree.leaves));
}

static void record_number(trial *t, const char *name, double number, magnitude typical) {
    double *value = host_array(t, 1, sizeof *value);
    *value = number;
    record_values(t, name, value, 1, typical);
}

static void draw_answers(trial *t, int32_t channels, lace_loss *loss) {
    if (one_in(t, 2)) loss->weights = draw_floats(t, "weights", loss->items, 0.0, 2.0);
    if (loss->kind != LACE_LOSS_SOFTMAX && one_in(t, 2)) {
        loss->targets = draw_floats(t, "targets", loss->items * channels, 0.0, 1.0);
        return;
    }
    const int32_t classes = channels == 1 && loss->kind != LACE_LOSS_SOFTMAX ? 2 : channels;
    int32_t *labels = host_array(t, loss->items, sizeof *labels);
    for (int64_t i = 0; i < loss->items; i++)
        labels[i] = one_in(t, 6) ? -1 : draw_int(t, 0, classes - 1);
    loss->labels = input_ints(t, labels, loss->items);
}

static lace_matrix draw_scores(trial *t, lace_loss_kind kind, int64_t rows, int32_t channels) {
    const double reach =
        kind != LACE_LOSS_SQUARED && !t->differencing && one_in(t, 4) ? 120.0 : 3.0;
    const bool ties = !t->differencing && one_in(t, 4);
    float *x = draw_values(t, "x", rows * channels, -reach, reach);
    for (int64_t i = 0; ties && i < rows * channels; i++) x[i] = floorf(x[i]);
    describe(t, " rows=%ld reach=%g%s", (long)rows, reach, ties ? " ties" : "");
    return input_matrix(t, x, rows, channels);
}

void case_loss(trial *t) {
    const int32_t channels = one_in(t, 12) ? draw_int(t, 500, 4000) : draw_channels(t, 100);
    const int32_t items = draw_rows(t, (is_large(t) ? 200000 : 20000) / (channels + 10));
    lace_loss loss = {(lace_loss_kind)draw_int(t, LACE_LOSS_SOFTMAX, LACE_LOSS_SQUARED),
                      .items = items, .sites = items, .factor = 0.75F};
    lace_sites sites;
    lace_merge merge;
    if (one_in(t, 2)) {
        const cloud from = draw_cloud(t, FIELD_SMALL, 2, items);
        make_sites(t, &from, &sites, &merge);
        settle_sites(t);
        record_sites(t, "sites", &sites);
        loss.merge = &merge;
        loss.sites = sites.count;
    }
    loss.x = draw_scores(t, loss.kind, loss.sites + one_in(t, 2), channels);
    loss.dx = output_matrix(t, loss.x.rows, channels);
    if (one_in(t, 6)) loss.dx.data = NULL;
    draw_answers(t, channels, &loss);
    describe(t, " kind=%d items=%d channels=%d%s%s%s", loss.kind, items, channels,
             loss.labels ? "" : " targets", loss.weights ? " weights" : "",
             loss.dx.data ? "" : " no-dx");
    const lace_tally before = {1.0, 2.0, 3.0, 4.0, .loss_scale = one_in(t, 2) ? 1.0F : 8.0F};
    loss.tally = changing_bytes(t, &before, sizeof before);
    KERNEL(t, loss, &loss);
    const lace_tally *after = download(t, loss.tally, sizeof *after);
    record_number(t, "y", after->loss, ABOUT(1.0));
    record_number(t, "dy", loss.factor * before.loss_scale, EXACT);
    record_matrix(t, "dx", loss.dx, ABOUT(before.loss_scale / sqrt(channels)));
    record_number(t, "weight", after->weight, ABOUT(1.0));
    record_number(t, "items", after->items, EXACT);
    record_number(t, "mistakes", after->mistakes, EXACT);
}

void case_lovasz(trial *t) {
    const int32_t channels = draw_int(t, 2, 20), items = draw_rows(t, is_large(t) ? 5000 : 300);
    lace_loss loss = {LACE_LOSS_SOFTMAX, .items = items, .sites = items};
    lace_sites sites;
    lace_merge merge;
    if (one_in(t, 2)) {
        const cloud from = draw_cloud(t, FIELD_SMALL, 2, items);
        make_sites(t, &from, &sites, &merge);
        settle_sites(t);
        record_sites(t, "sites", &sites);
        loss.merge = &merge;
        loss.sites = sites.count;
    }
    const int64_t rows = loss.sites + one_in(t, 2);
    loss.x = draw_scores(t, loss.kind, rows, channels);
    loss.dx =
        changing_matrix(t, draw_values(t, "before", rows * channels, -0.1, 0.1), rows, channels);
    draw_answers(t, channels, &loss);
    describe(t, " items=%d channels=%d", items, channels);
    loss.tally = changing_bytes(t, &(lace_tally){.loss_scale = 2.0F}, sizeof *loss.tally);
    require(t, "lovasz", lace_lovasz_add(t->device, &loss, (float)loss.sites / 2));
    record_matrix(t, "dx", loss.dx, ABOUT(1.0));
}

void case_accumulate(trial *t) {
    const int64_t count = draw_rows(t, 300000);
    describe(t, " count=%ld", (long)count);
    float *to =
        changing_bytes(t, draw_values(t, "to", count, -1.0, 1.0), (size_t)count * sizeof *to);
    const float *from = draw_floats(t, "from", count, -1.0, 1.0);
    KERNEL(t, accumulate, to, from, count);
    record_floats(t, "to", to, count, EXACT);
}

static int64_t draw_part(trial *t, int64_t offset, lace_update_part *part) {
    const int32_t most = is_large(t) ? 256 : 40;
    *part = (lace_update_part){offset + draw_int(t, 0, 5), one_in(t, 2) ? 1 : draw_int(t, 2, 4)};
    part->rows = draw_subset(t, draw_channels(t, most), one_in(t, 4));
    part->columns =
        draw_subset(t, is_large(t) ? draw_int(t, 100, most) : draw_channels(t, most), one_in(t, 4));
    part->l1 = one_in(t, 3) ? 0.1F : 0.0F;
    part->l2 = one_in(t, 3) ? 0.2F : 0.0F;
    part->weight_decay = one_in(t, 3) ? 0.3F : 0.0F;
    if (one_in(t, 4)) part->row_share = draw_floats(t, "share", part->rows.total, 0.1, 1.0);
    describe(t, " [%d,%d,%d]", part->planes, part->rows.count, part->columns.count);
    return part->offset + (int64_t)part->planes * part->rows.total * part->columns.total;
}

/* All that is not a part's gradient is NaN, which must not be read. */
static const float *draw_step_gradients(trial *t, const lace_update *update, int64_t count) {
    float *gradients = host_array(t, count, sizeof *gradients);
    for (int64_t i = 0; i < count; i++) gradients[i] = NAN;
    const bool spoilt = one_in(t, 6);
    for (int32_t p = 0; p < update->part_count; p++) {
        const lace_update_part *part = &update->parts[p];
        const int32_t kept = part->planes * part->rows.count * part->columns.count;
        for (int32_t i = 0; i < kept; i++)
            gradients[part->offset + i] = (float)lace_random_between(&t->random, -2.0, 2.0);
        if (spoilt && one_in(t, 2))
            gradients[part->offset + draw_int(t, 0, kept - 1)] = one_in(t, 2) ? NAN : -INFINITY;
    }
    return input_bytes(t, gradients, (size_t)count * sizeof *gradients);
}

static void record_steps(trial *t, const lace_tally *on_device) {
    const lace_tally *tally = download(t, on_device, sizeof *tally);
    record_number(t, "updates", (double)tally->updates, EXACT);
    record_number(t, "skipped", (double)tally->skipped, EXACT);
    record_number(t, "first_bad_step", (double)tally->first_bad_step, EXACT);
    record_number(t, "first_bad_part", tally->first_bad_part, EXACT);
    record_number(t, "good_streak", tally->good_streak, EXACT);
    record_number(t, "loss_scale", tally->loss_scale, EXACT);
}

void case_update(trial *t) {
    enum { MOST_PARTS = 6, STEPS = 3 };
    lace_update_part parts[MOST_PARTS];
    lace_update update = {(lace_optimizer)draw_int(t, LACE_SGD, LACE_ADADELTA),
                          0.1F,
                          0.9F,
                          0.8F,
                          0.95F,
                          1e-6F,
                          .parts = parts};
    update.clip = one_in(t, 2) ? 0.0F : 10.0F;
    update.scale_loss = one_in(t, 2);
    update.part_count = draw_int(t, 1, MOST_PARTS);
    describe(t, " optimizer=%d clip=%g scale_loss=%d", update.optimizer, update.clip,
             update.scale_loss);
    int64_t count = 0;
    for (int32_t p = 0; p < update.part_count; p++) count = draw_part(t, count, &parts[p]);
    const size_t bytes = (size_t)count * sizeof(float);
    update.weights = changing_bytes(t, draw_values(t, "weights", count, -1.0, 1.0), bytes);
    update.first = changing_bytes(t, draw_values(t, "first", count, 0.01, 0.2), bytes);
    if (update.optimizer > LACE_NAG)
        update.second = changing_bytes(t, draw_values(t, "second", count, 0.05, 1.0), bytes);
    const lace_tally tally = {.updates = draw_int(t, 0, 5),
                              .good_streak = one_in(t, 2) ? 0 : 998,
                              .loss_scale = update.scale_loss ? 4.0F : 1.0F};
    update.tally = changing_bytes(t, &tally, sizeof tally);
    for (int step = 0; step < STEPS; step++) {
        update.gradients = draw_step_gradients(t, &update, count);
        KERNEL(t, update, &update);
    }
    record_floats(t, "weights", update.weights, count, ABOUT(0.5));
    record_floats(t, "first", update.first, count, ABOUT(0.1));
    record_floats(t, "second", update.second, count, ABOUT(0.1));
    record_steps(t, update.tally);
}
