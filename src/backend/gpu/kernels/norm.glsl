shared float partial_squares[THREADS];

// What RMS norm multiplies a row by, given each thread's part of its sum of squares.
float norm_factor(float squares) {
    partial_squares[THREAD] = squares;
    barrier();
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) partial_squares[THREAD] += partial_squares[THREAD + apart];
        barrier();
    }
    return inversesqrt(partial_squares[0] / p.size + p.epsilon);
}
