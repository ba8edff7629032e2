import "ol/ol.css";
import "./styles/base.css";
import "./styles/panel.css";
import "./styles/stage.css";
import { render } from "preact";
import { listenToKeys } from "./keys.ts";
import { offerDrawing } from "./map/drawing.ts";
import { guideMap } from "./map/guide.ts";
import { showImagery } from "./map/imagery.ts";
import { showObjects } from "./map/objectLayer.ts";
import { followPointer } from "./map/pointer.ts";
import { showShapes } from "./map/shapeLayer.ts";
import { Header } from "./parts/Header.tsx";
import { Help } from "./parts/Help.tsx";
import { Stage } from "./parts/Stage.tsx";
import { Trouble } from "./parts/Trouble.tsx";
import { guardEdits } from "./server/edits.ts";
import { followServer, state } from "./server/state.ts";
import { Panel } from "./steps/Panel.tsx";

document.title = `${state.peek().name} · geoppd review`;
document.body.replaceChildren();
render(
  <>
    <Header />
    <Trouble />
    <Panel />
    <Stage />
    <Help />
  </>,
  document.body,
);

guideMap();
showImagery();
showObjects();
showShapes();
followPointer();
offerDrawing();
listenToKeys();
guardEdits();
void followServer();
