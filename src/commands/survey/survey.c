#include "commands/survey/survey.h"

#include "base/cgroup.h"
#include "base/path.h"
#include "commands/flags.h"
#include "commands/survey/label_cloud.h"
#include "commands/survey/lanes.h"
#include "runtime/session.h"

#include <stdio.h>
#include <unistd.h>

/* What one lane has in hand. */
typedef struct lane_work {
    lace_labeller labeller;
    lace_lanes *lanes;
    lace_cloud_file *files; /* a group's, and their neighbours */
    lace_tile_file **tiles; /* the same */
    double *stamps;
} lane_work;

typedef struct survey_run {
    lace_survey survey;
    lace_tile_group *due; /* this process's groups that have tiles to write */
    int64_t due_count, due_points;
    lane_work *lanes;
    int lane_count;
} survey_run;

bool lace_predicts_to_folder(const lace_model *model, const lace_predict_options *options) {
    const char *out = options->out;
    if (!out || !*out || !options->data) return false;
    if (lace_path_is_folder(out) || !*lace_path_name(out)) return true;
    return lace_path_is_folder(options->data) && !lace_path_exists(out) &&
           !lace_cloud_writer_suits(out) && !lace_path_has_suffix(out, ".csv") &&
           !lace_path_has_suffix(out, ".safetensors") &&
           (!model || lace_model_labels_points(model));
}

static uint64_t mix_text(uint64_t print, const char *text) {
    return text ? lace_fingerprint_bytes(print, text, (int64_t)strlen(text)) : lace_key(print, 0);
}

/* Everything but the tiles that an output depends on. */
static lace_status identify_method(lace_survey *survey) {
    const lace_model *model = survey->rules->model;
    const lace_predict_options *options = survey->rules->options;
    char *network = NULL;
    LACE_TRY(lace_json_text(lace_model_json(model), false, &network));
    const double numbers[] = {options->confidence, options->with_confidence,
                              survey->job->compute.precision, (double)survey->job->compute.seed};
    uint64_t print = lace_fingerprint_bytes(mix_text(0, network), numbers, sizeof numbers);
    lace_free(network);
    print =
        lace_fingerprint_bytes(print, lace_model_values(model),
                               lace_model_describe(model)->value_count * (int64_t)sizeof(float));
    for (const lace_flag *flag = lace_flag_table; flag->structure; flag++)
        if (flag->type == LACE_FLAG_TEXT && !strcmp(flag->structure, "lace_run_options"))
            print = mix_text(print, *(const char **)((char *)&survey->job->run + flag->offset));
    survey->method = mix_text(mix_text(print, options->keep), options->change);
    return LACE_OK;
}

static lace_status go_on(void *lanes) { return lace_lanes_advance(lanes, 0); }

static lace_status inspect_tile(lace_lanes *lanes, int64_t task, int lane) {
    (void)lane;
    const lace_survey *survey = lanes->context;
    lace_tile_file *tile = &survey->tiles[task * survey->team.size + survey->team.rank];
    const lace_status status = lace_survey_inspect(survey, tile, go_on, lanes);
    return status == LACE_OK || tile->facts.damaged ? lace_lanes_advance(lanes, 1) : status;
}

/* Headers are often wrong about their boxes, so every tile is read once before any is labelled. */
static lace_status inspect_tiles(lace_survey *survey) {
    enum { MOST_READERS = 8 };
    const lace_team *team = &survey->team;
    const int64_t own = lace_divide_up(survey->count - team->rank, team->size);
    lace_lanes lanes = {inspect_tile, survey,
                        own,          LACE_MIN(survey->job->compute.threads, MOST_READERS),
                        "read",       own};
    LACE_TRY(lace_team_agree(team, lace_lanes_run(survey->job, &lanes)));
    lace_tile_facts *all;
    LACE_NEW(all, survey->count);
    for (int64_t i = 0; i < survey->count; i++) all[i] = survey->tiles[i].facts;
    const lace_status status =
        lace_team_sum(team, (double *)all, survey->count * (int64_t)(sizeof *all / sizeof(double)));
    for (int64_t i = 0; i < survey->count; i++) survey->tiles[i].facts = all[i];
    lace_free(all);
    return status;
}

/* A tile that is added, mended or changed thus has its neighbours labelled again. */
static double stamp_of(const lace_survey *survey, const lace_tile_file *tile) {
    uint64_t print = lace_key(0, (uint64_t)tile->facts.source);
    for (int64_t i = 0; survey->joined && i < survey->count; i++)
        if (&survey->tiles[i] != tile && lace_survey_sees(survey, tile, &survey->tiles[i]))
            print = lace_key(print, (uint64_t)survey->tiles[i].facts.source);
    return lace_stamp_of(print);
}

static lace_status list_due_groups(survey_run *work) {
    const lace_survey *survey = &work->survey;
    LACE_NEW(work->due, survey->group_count);
    for (int64_t g = 0, due = 0; g < survey->group_count; g++) {
        const lace_tile_group group = survey->groups[g];
        bool finished = true;
        double points = 0;
        for (int64_t i = group.first; i < group.first + group.count; i++) {
            finished &= survey->order[i]->facts.written == stamp_of(survey, survey->order[i]);
            points += survey->order[i]->facts.points;
        }
        if (finished || due++ % survey->team.size != survey->team.rank) continue;
        work->due[work->due_count++] = group;
        work->due_points += (int64_t)points;
    }
    return LACE_OK;
}

static lace_status advance(void *context, int64_t more, int64_t points) {
    (void)points;
    return lace_lanes_advance(((lane_work *)context)->lanes, more);
}

static lace_status note_written(void *context, int64_t file) {
    const lane_work *lane = context;
    lane->tiles[file]->facts.written = lane->stamps[file];
    return lace_survey_note(lane->tiles[file]);
}

static lace_status add_file(const lace_survey *survey, lace_tile_file *tile, bool own,
                            lane_work *lane, int64_t place) {
    lane->tiles[place] = tile;
    lane->files[place] = (lace_cloud_file){tile->path, own ? tile->out : NULL};
    if (!own) return LACE_OK;
    lane->stamps[place] = stamp_of(survey, tile);
    lane->files[place].skipped = tile->facts.written == lane->stamps[place];
    if (lane->files[place].skipped || !tile->facts.written) return LACE_OK;
    tile->facts.written = 0;
    return lace_survey_note(tile);
}

/* The files go in the order of their names, which is that of the survey as one piece. */
static lace_status label_group(lace_lanes *lanes, int64_t task, int number) {
    const survey_run *work = lanes->context;
    const lace_survey *survey = &work->survey;
    lace_tile_file *const *members = survey->order + work->due[task].first;
    lane_work *lane = &work->lanes[number];
    double within[4] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int64_t m = 0; m < work->due[task].count; m++)
        for (int axis = 0; axis < 2; axis++) {
            const lace_tile_facts *facts = &members[m]->facts;
            within[axis] = fmin(within[axis], facts->box[axis] - facts->margin);
            within[2 + axis] = fmax(within[2 + axis], facts->box[2 + axis] + facts->margin);
        }
    int64_t count = 0;
    for (lace_tile_file *tile = survey->tiles; tile < survey->tiles + survey->count; tile++) {
        bool own = false, seen = false;
        for (int64_t m = 0; m < work->due[task].count; m++) {
            own |= members[m] == tile;
            seen |= lace_survey_sees(survey, members[m], tile);
        }
        if (seen) LACE_TRY(add_file(survey, tile, own, lane, count++));
    }
    lane->lanes = lanes;
    return lace_label_clouds(&lane->labeller, lane->files, count, within);
}

/* Cores work best on tiles of their own. A GPU needs only enough lanes to be kept busy. */
static lace_status open_lanes(survey_run *work) {
    enum { MOST_LANES = 16, MOST_GPU_LANES = 3 };
    const lace_survey *survey = &work->survey;
    lace_compute compute = survey->job->compute;
    lace_session *first;
    LACE_TRY(lace_session_create(survey->rules->model, &compute, &first));
    const bool on_host = first->runner.engine->device.backend->on_host;
    lace_session_free(first);
    const int64_t most = LACE_MIN(lace_usable_memory() / 2 / survey->rules->tile_bytes,
                                  on_host ? MOST_LANES : MOST_GPU_LANES);
    const int count = (int)LACE_MAX(LACE_MIN(LACE_MIN(most, compute.threads), work->due_count), 1);
    LACE_NEW(work->lanes, count);
    for (; work->lane_count < count;) {
        lane_work *lane = &work->lanes[work->lane_count];
        compute.threads = (survey->job->compute.threads + work->lane_count++) / count;
        lane->labeller = (lace_labeller){survey->rules, compute, advance, note_written, lane};
        LACE_NEW(lane->files, survey->count);
        LACE_NEW(lane->tiles, survey->count);
        LACE_NEW(lane->stamps, survey->count);
    }
    return LACE_OK;
}

static lace_status add_up(const survey_run *work, lace_label_report *report) {
    enum { COUNTS = sizeof *report / sizeof(int64_t) };
    int64_t counts[COUNTS];
    double sums[COUNTS] = {0};
    for (int lane = 0; lane < work->lane_count; lane++) {
        memcpy(counts, &work->lanes[lane].labeller.report, sizeof counts);
        for (int i = 0; i < COUNTS; i++) sums[i] += (double)counts[i];
    }
    LACE_TRY(lace_team_sum(&work->survey.team, sums, COUNTS));
    for (int i = 0; i < COUNTS; i++) counts[i] = (int64_t)sums[i];
    memcpy(report, counts, sizeof counts);
    return LACE_OK;
}

/* Another process may have found the fault, so each such tile is read again for its message. */
static lace_status name_damaged_tiles(lace_survey *survey) {
    lace_buffer names = {0};
    int64_t damaged = 0;
    for (lace_tile_file *tile = survey->tiles; tile < survey->tiles + survey->count; tile++) {
        if (!tile->facts.damaged) continue;
        if (lace_survey_inspect(survey, tile, NULL, NULL) != LACE_OK)
            lace_warn(&survey->job->warnings, "%s", lace_last_error());
        lace_buffer_print(&names, "%s%s", damaged++ ? ", " : "", tile->path);
    }
    if (damaged)
        lace_error_set("%lld of %lld tiles are labelled in %s, but not %s",
                       (long long)(survey->count - damaged), (long long)survey->count,
                       survey->rules->options->out, names.data ? names.data : "the others");
    lace_buffer_free(&names);
    return damaged ? LACE_ERROR_DATA : LACE_OK;
}

static lace_status conclude(lace_survey *survey, const lace_label_report *report) {
    lace_job *job = survey->job;
    const lace_predict_options *options = survey->rules->options;
    if (!survey->joined && !options->neighbours &&
        !lace_path_has_suffix(survey->tiles->out, ".label"))
        lace_warn(&job->warnings,
                  "%s: the clouds lie on top of each other, so each is labelled by itself; if they "
                  "are strips of one survey, give --neighbours yes",
                  options->data);
    LACE_TRY(name_damaged_tiles(survey));
    LACE_TRY(lace_put_text(job->result, "out", options->out));
    LACE_TRY(lace_put_count(job->result, "files", survey->count));
    LACE_TRY(lace_put_count(job->result, "finished_before", survey->count - report->files));
    return lace_put_text(job->result, "neighbours", survey->joined ? "yes" : "no");
}

static lace_status run(survey_run *work, lace_label_report *report) {
    lace_survey *survey = &work->survey;
    lace_job *job = survey->job;
    if (survey->rules->options->use_mpi) LACE_TRY(lace_team_join(&survey->team));
    LACE_TRY(lace_team_place(&survey->team, job->threads_given, &job->compute));
    LACE_TRY(identify_method(survey));
    LACE_TRY(lace_team_agree(&survey->team, lace_survey_list(survey)));
    LACE_TRY(inspect_tiles(survey));
    LACE_TRY(lace_survey_group(survey));
    LACE_TRY(list_due_groups(work));
    LACE_TRY(open_lanes(work));
    lace_lanes lanes = {label_group,      work,      work->due_count,
                        work->lane_count, "predict", work->due_points};
    LACE_TRY(lace_team_agree(&survey->team, lace_lanes_run(job, &lanes)));
    return add_up(work, report);
}

lace_status lace_label_survey(lace_job *job, const lace_labelling_rules *rules,
                              lace_label_report *report, bool *speaks) {
    survey_run work = {{job, rules, LACE_ALONE, .lock = -1}};
    lace_survey *survey = &work.survey;
    lace_status status = run(&work, report);
    *speaks = survey->team.rank == 0;
    lace_team_leave(&survey->team, status);
    if (status == LACE_ERROR_INTERRUPTED)
        lace_error_set("interrupted; the same command goes on with the tiles that are left");
    if (status == LACE_OK && *speaks) status = conclude(survey, report);
    for (lane_work *lane = work.lanes; lane && lane < work.lanes + work.lane_count; lane++) {
        lace_labeller_free(&lane->labeller);
        lace_free(lane->files);
        lace_free(lane->tiles);
        lace_free(lane->stamps);
    }
    for (int64_t i = 0; i < survey->count; i++) {
        lace_free(survey->tiles[i].path);
        lace_free(survey->tiles[i].out);
        lace_free(survey->tiles[i].note);
    }
    if (survey->lock >= 0) close(survey->lock);
    lace_free(work.lanes);
    lace_free(work.due);
    lace_free(survey->tiles);
    lace_free(survey->order);
    lace_free(survey->groups);
    return status;
}
