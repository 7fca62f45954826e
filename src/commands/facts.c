#include "commands/facts.h"

int64_t lace_learnt_parameters(const lace_model *model) {
    int64_t count = 0;
    for (int32_t layer = 0; layer < lace_model_describe(model)->layer_count; layer++)
        count += lace_model_layer(model, layer).parameters;
    return count;
}

const char *lace_precision_name(lace_precision precision) {
    static const char *const precisions[] = {[LACE_PRECISION_FP32] = "fp32",
                                             [LACE_PRECISION_TF32] = "tf32",
                                             [LACE_PRECISION_BF16] = "bf16",
                                             [LACE_PRECISION_FP16] = "fp16"};
    return (unsigned)precision <= LACE_PRECISION_FP16 ? precisions[precision] : NULL;
}

lace_status lace_put_device(json_t *result, const lace_device *device) {
    LACE_TRY(lace_put_text(result, "device", device->backend->name));
    LACE_TRY(lace_put_text(result, "processor", device->backend->describe(device)));
    LACE_TRY(lace_put_text(result, "precision", lace_precision_name(device->precision)));
    return lace_put_count(result, "threads", device->threads);
}
