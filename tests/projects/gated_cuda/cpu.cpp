extern "C" int built_for() { return 0; }
