// Everything that a translated kernel uses.
#pragma once

#include "async_copies.h"
#include "convert.h"
#include "floating.h"
#include "integer.h"
#include "matrix.h"
#include "mbarrier.h"
#include "memory.h"
#include "program.h"
#include "sync.h"
#include "system_calls.h"
