/* All of Understudy's API for programs but cluster.h, which is another library's. Code for the
 * worker includes host_kernel.h or native.h. */
#ifndef UNDERSTUDY_H
#define UNDERSTUDY_H

#include "actor.h"
#include "batcher.h"
#include "buffer_pool.h"
#include "device.h"
#include "device_pool.h"
#include "group.h"
#include "inbox.h"
#include "job.h"
#include "pipeline.h"
#include "router.h"
#include "signals.h"
#include "snapshot.h"
#include "supervisor.h"
#include "testing.h"
#include "trace.h"

#endif
