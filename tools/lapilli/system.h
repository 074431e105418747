// What stands between a program and a GPU on this machine: the loader, the drivers' manifests, and
// permissions.
#ifndef LAP_CLI_SYSTEM_H
#define LAP_CLI_SYSTEM_H

#include "base/arena.h"
#include "base/list.h"

typedef struct lap_fact {
    const char *topic, *text;
    bool is_problem; // then the text also says what to do
} lap_fact;

typedef struct lap_facts {
    LAP_LIST(lap_fact) list; // the caller frees the items
    lap_arena *arena;
} lap_facts;

void lap_survey_system(lap_facts *facts);

#endif
