# Names what the C tests skipped, from their output or CTest's log of it. CTest itself counts a
# program as passed if no case of it fails.
/^[0-9]+\/[0-9]+ Test: / { program = $3; running = 0 }
/^\[ RUN      \] / { running = 1; reason = "" }
/^\[       OK \] |^\[  FAILED  \] / { running = 0 }
/^skipped: / {
    reason = substr($0, 10)
    if (!running) print "SKIPPED " program " - " reason
}
/^\[  SKIPPED \] / {
    name = substr($0, 14)
    # cmocka lists the names again at its end. test_backend gives a whole back end, and why.
    if (running) print "SKIPPED " program "::" name (reason ? " - " reason : "")
    else if (sub(/: /, " - ", name)) print "SKIPPED " program "::" name
    running = 0
}
