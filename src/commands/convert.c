/* Writing a model, or a network alone, in another format. */
#include "base/file.h"
#include "base/path.h"
#include "commands/blueprint.h"
#include "commands/commands.h"
#include "commands/facts.h"
#include "data/encoders/encoder.h"
#include "formats/models/cnn2015.h"
#include "formats/tmva/tmva.h"

#include <string.h>

static lace_status write_network(const json_t *network, const char *path) {
    char *text = NULL;
    LACE_TRY(lace_json_text(network, true, &text));
    const size_t length = strlen(text);
    text[length] = '\n';
    const lace_status status = lace_file_write(path, text, length + 1);
    lace_free(text);
    return status;
}

static lace_status read_source(lace_job *job, const char *from, const char *network,
                               lace_blueprint *blueprint) {
    if (!network && lace_path_has_suffix(from, ".cnn"))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "%s: holds only numbers; describe its layers with --network", from);
    LACE_TRY(lace_blueprint_open(job, network ? network : from, blueprint));
    LACE_TRY(lace_blueprint_book(job, blueprint, NULL));
    if (!network) return LACE_OK;
    lace_model_free(blueprint->model);
    blueprint->model = NULL;
    return lace_cnn2015_read(from, blueprint->network, &blueprint->model);
}

static lace_status convert(lace_job *job, const char *from, const char *to, const char *network,
                           lace_blueprint *blueprint) {
    if (!from || !to) return LACE_FAIL(LACE_ERROR_ARGUMENT, "converting needs two file names");
    const bool json = lace_path_has_suffix(to, ".json"), xml = lace_path_has_suffix(to, ".xml");
    if (!(json || xml || lace_path_has_suffix(to, ".safetensors")) ||
        lace_path_plain_length(to) != strlen(to))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "%s: the name must end in .safetensors, .xml or .json", to);
    LACE_TRY(read_source(job, from, network, blueprint));
    LACE_TRY(lace_put_text(job->result, "out", to));
    if (json) return write_network(blueprint->network, to);
    if (!blueprint->model) {
        LACE_TRY(lace_network_stamp(blueprint->network, NULL));
        LACE_TRY_IN(lace_model_build(blueprint->network, NULL, &blueprint->model), "%s", from);
        lace_model_initialize(blueprint->model, job->compute.seed);
        lace_warn(&job->warnings, "%s has no weights, so %s gets untrained ones", from, to);
    }
    LACE_TRY(lace_put_count(job->result, "parameters", lace_learnt_parameters(blueprint->model)));
    return xml ? lace_tmva_write(blueprint->model, to) : lace_model_save(blueprint->model, to);
}

lace_status lace_command_convert(lace_job *job, const char *from, const char *to,
                                 const char *network) {
    lace_blueprint blueprint = {0};
    const lace_status status = convert(job, from, to, network, &blueprint);
    lace_blueprint_free(&blueprint);
    return status;
}
