/* Grouping layers into stages, so that a norm, a sum or an activation rides on the kernel before
 * it and its input never goes to memory. */
#include "net/execution.h"

typedef struct fusing {
    const lace_feed *feed;
    const lace_layer **reader; /* by layer index: one of the layers that read it */
} fusing;

static bool learns(const lace_layer *layer) {
    for (int32_t i = 0; !layer->frozen && i < layer->parameter_count; i++)
        if (layer->parameters[i].role != LACE_PARAMETER_FIXED) return true;
    return false;
}

/* Layers that the wanted one does not depend on are left with no readers, and never run. */
static void count_readers(const fusing *all) {
    const lace_feed *feed = all->feed;
    const lace_layer *layers = feed->engine->model->layers;
    feed->stages[feed->wanted->index].readers = 1;
    for (const lace_layer *layer = feed->wanted; layer > layers; layer--)
        for (int32_t i = 0; feed->stages[layer->index].readers && i < layer->input_count; i++) {
            feed->stages[layer->inputs[i]->index].readers++;
            all->reader[layer->inputs[i]->index] = layer;
        }
    for (const lace_layer *layer = layers + 1; feed->pass.training && layer <= feed->wanted;
         layer++) {
        bool *wants = &feed->stages[layer->index].wants_gradient;
        *wants = learns(layer);
        for (int32_t i = 0; i < layer->input_count; i++)
            *wants |= feed->stages[layer->inputs[i]->index].wants_gradient;
    }
}

/* The only reader of a layer's plain output, if it takes its inputs as they are and is free. */
static const lace_layer *follower(const fusing *all, const lace_layer *layer) {
    const lace_feed *feed = all->feed;
    if (layer == feed->wanted || feed->stages[layer->index].readers != 1 ||
        layer->activation != LACE_IDENTITY)
        return NULL;
    const lace_layer *next = all->reader[layer->index];
    for (int32_t i = 0; i < next->input_count; i++)
        if (feed->placements[next->index].moves[i] ||
            feed->placements[next->inputs[i]->index].channels.index)
            return NULL;
    return feed->stages[next->index].head ? NULL : next;
}

/* Marks each layer of the stage with its head, and gives the last. */
static const lace_layer *extend(const fusing *all, const lace_layer *head, lace_stage *stage) {
    lace_stage *stages = all->feed->stages;
    const bool folds = !all->feed->pass.training && (head->traits & LACE_FOLDS_NORM);
    const lace_layer *last = head;
    stages[head->index].head = head;
    for (const lace_layer *next; (next = follower(all, last)); last = next) {
        if (folds && next->type->norm && last == head)
            stage->norm = next;
        else if ((folds || (head->traits & LACE_FUSES_RESIDUAL)) && (next->traits & LACE_IS_SUM) &&
                 next->input_count == 2 && !stage->residual)
            stage->residual = next->inputs[next->inputs[0] == last];
        else if (!(next->traits & LACE_IS_ACTIVATION))
            break;
        stages[next->index].head = head;
        stages[last->index].readers = 0;
    }
    return last;
}

lace_status lace_feed_fuse(lace_feed *feed) {
    const lace_layer *layers = feed->engine->model->layers;
    fusing all = {feed, NULL};
    LACE_TAKE(&feed->device.host, all.reader, feed->wanted->index);
    count_readers(&all);
    for (const lace_layer *layer = layers + 1; layer <= feed->wanted; layer++) {
        if (!feed->stages[layer->index].readers || feed->stages[layer->index].head) continue;
        lace_stage stage = {0};
        lace_stage *last = &feed->stages[extend(&all, layer, &stage)->index];
        last->norm = stage.norm;
        last->residual = stage.residual;
    }
    return LACE_OK;
}
