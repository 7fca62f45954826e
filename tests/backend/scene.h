/* Random geometry: a window and the site sets on its two sides. */
#ifndef TESTS_BACKEND_SCENE_H
#define TESTS_BACKEND_SCENE_H

#include "trial.h"

typedef enum field_kind { FIELD_SMALL, FIELD_HUGE, FIELD_UNBOUNDED } field_kind;

/* How to draw the rows of a site set. */
typedef struct cloud {
    field_kind kind;
    lace_field field;
    int32_t samples, rows;
    int32_t side; /* of the clusters that rows lie in, where the field is not small */
} cloud;

typedef struct scene_request {
    unsigned uses;     /* as for a map; 0 for anything */
    int64_t most_taps; /* roughly, over all coarse sites */
    bool usual;        /* a window that networks often use, and as many sites as allowed */
    bool crowded;      /* usual too, but in three or four dimensions and never ground */
    bool wide; /* a window of many taps, over sites so scattered that few of them read one */
} scene_request;

/* It must not move, since the map points into it. */
typedef struct scene {
    lace_sites fine, coarse;
    lace_map map;
} scene;

/* windows.c */

lace_window draw_window(trial *t, int32_t dims, const scene_request *request);
/* Makes the window fractional, and gives the coarse field. */
lace_field draw_regions(trial *t, const lace_field *fine, bool wide, lace_window *window);
/* Grows a field until the window fits in it. */
void make_room(lace_field *field, const lace_window *window);
lace_field coarse_field(const lace_field *fine, const lace_window *window);
void describe_window(trial *t, const lace_window *window);

/* scene.c */

field_kind draw_field_kind(trial *t);
cloud draw_cloud(trial *t, field_kind kind, int32_t dims, int32_t rows);
/* Leaves the count pending, if the back end likes. */
void make_sites(trial *t, const cloud *from, lace_sites *sites, lace_merge *merge);
/* A settled set of its own, sometimes full. */
void draw_sites(trial *t, field_kind kind, int32_t most_rows, lace_sites *sites);
void settle_sites(trial *t);
void record_sites(trial *t, const char *name, const lace_sites *sites);
void record_map(trial *t, const lace_map *map);
void draw_scene(trial *t, const scene_request *request, int32_t widest, scene *drawn);

#endif
