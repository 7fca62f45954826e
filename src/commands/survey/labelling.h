/* How a model labels clouds: what is settled once, and shared by all threads. */
#ifndef LACE_COMMANDS_SURVEY_LABELLING_H
#define LACE_COMMANDS_SURVEY_LABELLING_H

#include "data/encoders/cloud_encoder.h"
#include "formats/clouds/cloud_writer.h"

/* Start from {model, the options, how to read}, and close it whatever opening returns. */
typedef struct lace_labelling_rules {
    const lace_model *model;
    const lace_predict_options *options;
    lace_open_options reading;

    lace_encoder *encoder;
    int32_t class_count;
    lace_class_mark *marks;
    bool *kept; /* [LACE_ID_LIMIT]: the classes that may not change; NULL if all may */
    int64_t tile_points;
    int64_t tile_bytes; /* at a guess */
} lace_labelling_rules;

lace_status lace_labelling_open(lace_labelling_rules *rules);
void lace_labelling_close(lace_labelling_rules *rules);

/* Whether the model gives a class to each point of a cloud. */
bool lace_model_labels_points(const lace_model *model);

enum { LACE_LAS_CLASSES = 256 };

/* Counts of points, but for the first four. They add up over files. */
typedef struct lace_label_report {
    int64_t files, samples, tiles, large_tiles, points;
    int64_t dropped;      /* left out or not finite, and so given no class */
    int64_t beyond;       /* the field */
    int64_t unclassified; /* taken for ground, but kept out of it by the survey */
    int64_t kept, unsure;
    int64_t replaced[LACE_LAS_CLASSES]; /* by their class in LAS, where the model lacks that */
} lace_label_report;

/* What one reading of a file shows. Start from {0}. */
typedef struct lace_cloud_look {
    lace_cloud_summary summary;
    lace_shape facts; /* the first chunk; its arrays only tell which there are */
    int64_t placed, odd_intensities;
    bool has_ground;
    float intensity_divisor;
} lace_cloud_look;

/* Opens a cloud, and finds what would stop its being written to `out`. Close the reader whatever
 * the result. */
lace_status lace_labelling_open_cloud(const lace_labelling_rules *rules, const char *path,
                                      const char *out, lace_labelled_cloud *cloud);
/* Gives the chunk as the model takes it: with only the arrays that it reads, and only those points
 * left out that it leaves out. `look` may be NULL. */
lace_status lace_labelling_see(const lace_labelling_rules *rules, const lace_cloud_chunk *given,
                               lace_pool *pool, lace_cloud_look *look, lace_shape *seen);
/* Settles over a whole file what no tile may settle otherwise. */
lace_status lace_labelling_judge(const lace_labelling_rules *rules, lace_cloud_look *look);
/* Puts the points' own class in place of the model's, where that is not to be written. */
void lace_labelling_decide(const lace_labelling_rules *rules, const lace_cloud_look *look,
                           const lace_las_file *las, bool to_las, const lace_cloud_chunk *chunk,
                           lace_point_answer *answers, lace_label_report *report);

#endif
