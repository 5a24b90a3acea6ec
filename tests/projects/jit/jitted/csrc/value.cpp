#include <value.h>

extern "C" int value() { return VALUE * 1; }
