/* Ready-made sites pass through as they are, once they are known to fit the field. */
#include "data/encoders/encoder.h"

static lace_status configure(lace_encoder *encoder, const lace_raw *example) {
    if (!example) return LACE_OK;
    encoder->channels = example->sites.channels;
    encoder->target_count = example->sites.target_count;
    return LACE_OK;
}

static lace_status check_bounds(const lace_field *field, const lace_raw_sites *sites) {
    for (int64_t row = 0; row < sites->rows; row++)
        for (int axis = 0; axis < sites->dims; axis++) {
            const int32_t coord = sites->coords[row * sites->dims + axis];
            if (coord >= 0 && coord < field->size[axis]) continue;
            return LACE_FAIL(LACE_ERROR_DATA,
                             "row %lld has the coordinate %d on axis %d, outside the network's "
                             "field of size %d",
                             (long long)(sites->file_rows ? sites->file_rows[row] : row), coord,
                             axis, field->size[axis]);
        }
    return LACE_OK;
}

static lace_status encode(const lace_encoder *encoder, const lace_raw *raw, lace_random *augment,
                          lace_pool *scratch, lace_encoded *encoded) {
    (void)augment, (void)scratch;
    const lace_raw_sites *sites = &raw->sites;
    if (sites->dims != encoder->field.dims)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the sites have %d dimensions, but the network has %d (the first column "
                         "of coords is the sample's index)",
                         sites->dims, encoder->field.dims);
    if (sites->channels != encoder->channels)
        return LACE_FAIL(LACE_ERROR_DATA, "the sites have %d channels, where %d are expected",
                         sites->channels, encoder->channels);
    if (sites->targets && sites->target_count != encoder->target_count)
        return LACE_FAIL(LACE_ERROR_DATA, "the sample has %d targets, where %d are expected",
                         sites->target_count, encoder->target_count);
    if (encoder->field.bounded) LACE_TRY(check_bounds(&encoder->field, sites));
    *encoded = (lace_encoded){.rows = sites->rows,
                              .coords = sites->coords,
                              .features = sites->features,
                              .labels = sites->labels,
                              .file_rows = sites->file_rows,
                              .targets = sites->targets};
    return LACE_OK;
}

static const lace_field_spec no_fields[] = {{NULL}};

const lace_encoder_type lace_sites_encoder = {.name = "sites",
                                              .kind = LACE_RAW_SITES,
                                              .fields = no_fields,
                                              .configure = configure,
                                              .encode = encode};
