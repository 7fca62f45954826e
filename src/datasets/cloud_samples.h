/* A source over cloud files that hold many samples each, told apart by a column. */
#ifndef LACE_DATASETS_CLOUD_SAMPLES_H
#define LACE_DATASETS_CLOUD_SAMPLES_H

#include "data/source.h"

/* If the source's first file is such a cloud, reads them all and makes the source one of their
 * samples. Otherwise a later file of many samples is refused when it is read. */
lace_status lace_cloud_samples_split(lace_source *source);

/* For a network that answers for each sample: if the source is such, and each sample's points all
 * have one label, that becomes the sample's class. Any other source stays as it is. */
lace_status lace_cloud_samples_label_whole(lace_source *source);

#endif
