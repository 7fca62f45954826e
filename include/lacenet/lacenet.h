/* lacenet: convolutional networks on spatially sparse data. See docs/c-api.md. */
#ifndef LACENET_LACENET_H
#define LACENET_LACENET_H

#include "lacenet/data.h"
#include "lacenet/detection.h"
#include "lacenet/flags.h"
#include "lacenet/graph.h"
#include "lacenet/model.h"
#include "lacenet/ops.h"
#include "lacenet/run.h"
#include "lacenet/session.h"
#include "lacenet/status.h"
#include "lacenet/trainer.h"
#include "lacenet/tree.h"

#endif
