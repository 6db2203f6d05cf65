\name{offgrad_brm}
\alias{offgrad_brm}
\title{Fit a brms formula in offgrad}
\description{Fits as \code{brms::brm} does with the back end \code{"cmdstanr"}, but with a model from \code{\link{offgrad_model}}.}
\usage{
offgrad_brm(..., stan_model_args = list())
}
\arguments{
\item{...}{The arguments of \code{brms::brm}, but for \code{backend}, \code{empty} and \code{opencl}.}
\item{stan_model_args}{Further arguments for \code{\link{offgrad_model}}.}
}
\value{A \code{brmsfit}.}
\examples{
\dontrun{
fit <- offgrad_brm(count ~ zAge + Trt + (1 | patient), brms::epilepsy, family = poisson())
}
}
