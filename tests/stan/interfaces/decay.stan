vector decay(real t, vector y, real rate) { return -rate * y; }
