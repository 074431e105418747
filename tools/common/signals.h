// The signals that files and pipes raise, as failures that are reported like any other.
#ifndef LAP_TOOLS_SIGNALS_H
#define LAP_TOOLS_SIGNALS_H

// A closed pipe and a limit on file size become write errors. Reading a mapped file that has been cut short
// ends the program with one sentence, which starts with its name, and with status 1.
void lap_signals_set_up(const char *program);

#endif
