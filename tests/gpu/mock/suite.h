/* The suite `mock`, whose workers load the mock driver. */
#ifndef GPU_MOCK_SUITE_H
#define GPU_MOCK_SUITE_H

#include "gpu/mock/card.h"
#include "gpu/rig/cue.h"

extern struct mock_card *card;

#define MOCK_TEST(name) \
    DEFINE_TEST(name, TEST_CASE(mock, name, name, UST_BACKEND_CUDA, WITH_STANDBY))

#endif
