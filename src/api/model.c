/* The public functions that make, save and read models. */
#include "api/required.h"
#include "formats/model_file.h"
#include "train/settings.h"

#include <string.h>

lace_status lace_model_create(const char *network_json, uint64_t seed, lace_model **model) {
    LACE_REQUIRE(model);
    *model = NULL;
    LACE_REQUIRE(network_json);
    json_t *network = NULL;
    LACE_TRY(lace_json_parse(network_json, strlen(network_json), &network));
    lace_model *made = NULL;
    lace_train_settings settings;
    lace_status status = lace_model_build(network, NULL, &made);
    json_decref(network);
    if (status == LACE_OK) status = lace_train_settings_read(made, &settings);
    if (status != LACE_OK) {
        lace_model_free(made);
        return status;
    }
    lace_model_initialize(made, seed);
    *model = made;
    return LACE_OK;
}

lace_status lace_model_load(const char *path, lace_model **model) {
    LACE_REQUIRE(model);
    *model = NULL;
    LACE_REQUIRE(path);
    return lace_model_open(path, NULL, model);
}

lace_status lace_model_save(const lace_model *model, const char *path) {
    LACE_REQUIRE(model);
    LACE_REQUIRE(path);
    return lace_model_write(model, path, NULL, 0, NULL);
}

lace_status lace_model_clone(const lace_model *model, lace_model **copy) {
    LACE_REQUIRE(copy);
    *copy = NULL;
    LACE_REQUIRE(model);
    LACE_TRY(lace_model_build(lace_model_json(model), NULL, copy));
    memcpy(lace_model_values(*copy), lace_model_values(model),
           (size_t)lace_model_describe(model)->value_count * sizeof(float));
    return LACE_OK;
}

lace_status lace_model_tensor(const lace_model *model, const char *name, const float **values,
                              int64_t *count) {
    LACE_REQUIRE(model);
    LACE_REQUIRE(name);
    const lace_tensor_info *tensor = lace_model_find_tensor(model, name);
    if (!tensor) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the model has no tensor \"%.80s\"", name);
    if (values) *values = lace_model_values(model) + tensor->offset;
    if (count) *count = tensor->count;
    return LACE_OK;
}

const char *lace_model_tensor_name(const lace_model *model, int32_t index, int32_t *rank,
                                   int64_t *shape) {
    if (!model || index < 0 || index >= lace_model_describe(model)->tensor_count) return NULL;
    const lace_tensor_info *tensor = lace_model_tensor_at(model, index);
    if (rank) *rank = tensor->rank;
    if (shape) memcpy(shape, tensor->shape, (size_t)tensor->rank * sizeof *shape);
    return tensor->name;
}

lace_status lace_model_with_tensors(const lace_model *model, const lace_named_values *tensors,
                                    int32_t count, lace_model **changed) {
    LACE_REQUIRE(changed);
    *changed = NULL;
    if (count > 0) LACE_REQUIRE(tensors);
    for (int32_t i = 0; i < count; i++) {
        int64_t needed = 0;
        LACE_REQUIRE(tensors[i].values);
        LACE_TRY(lace_model_tensor(model, tensors[i].name, NULL, &needed));
        if (tensors[i].count != needed)
            return LACE_FAIL(LACE_ERROR_DATA, "tensor \"%s\" has %lld values, not %lld",
                             tensors[i].name, (long long)needed, (long long)tensors[i].count);
    }
    LACE_TRY(lace_model_clone(model, changed));
    for (int32_t i = 0; i < count; i++)
        memcpy(lace_model_values(*changed) + lace_model_find_tensor(model, tensors[i].name)->offset,
               tensors[i].values, (size_t)tensors[i].count * sizeof(float));
    return LACE_OK;
}
