# Rscript rxode2_solve.R EVENTS PARAMETERS RESULT: the amounts at each sample, by rxode2. All are CSV files.
files <- commandArgs(trailingOnly = TRUE)
model <- rxode2::rxode2("
  d/dt(depot) = -ka * depot
  d/dt(central) = ka * depot - (ke * weight + k12 + vmax / (km + central)) * central + k21 * peripheral
  d/dt(peripheral) = k12 * central - k21 * peripheral
  f(depot) = share
  f(central) = sqrt(share)
  alag(depot) = delay
  alag(central) = delay / 2
  dur(depot) = span
  dur(central) = span
  rate(depot) = speed
  rate(central) = speed
")
solved <- rxode2::rxSolve(
  model, read.csv(files[2]), read.csv(files[1]), atol = 1e-12, rtol = 1e-12, ssAtol = 1e-11,
  ssRtol = 1e-11, maxsteps = 1e6, cores = 1, covsInterpolation = "locf", returnType = "data.frame",
  addDosing = NULL, addlDropSs = TRUE, addlKeepsCov = FALSE)
write.csv(solved[c("depot", "central", "peripheral")], files[3], row.names = FALSE)
